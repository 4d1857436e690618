"""Reads tables as spreadsheets save them, and writes CSV files that are safe to open in one."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from gesture_jax.errors import UserError
from gesture_jax.formats.workbook import read_sheets

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

_SEPARATORS = ",;\t|"

Table = dict[int, dict[str, str]]
Required = Sequence[Collection[str]]  # a header names a column from each of these


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8 (in Excel, CSV UTF-8).") from error


def read_table(path: Path, required: Required) -> Table:
    """Each row's cells under their lower-cased column names, by line number, from CSV or a workbook.

    The header is the first line that names the `required` columns, and it decides the separator.
    """
    table = (_read_workbook if path.suffix.lower() in WORKBOOK_SUFFIXES else _read_csv)(path, required)
    if table is None:
        columns = ", and ".join(" or ".join(names) for names in required)
        raise UserError(f"{path} needs a header line with the columns {columns}.")
    return table


def _read_csv(path: Path, required: Required) -> Table | None:
    lines = read_text(path).split("\n")
    try:
        for above, line in enumerate(lines, 1):
            for separator in _SEPARATORS:
                if header := _header(next(_rows([line], separator), []), required):
                    rows = _rows(lines[above:], separator, strict=True)
                    hint = f"Put any that hold {separator!r} in quotes."
                    return _body(path, header, ((above + rows.line_num, row) for row in rows), hint)
    except csv.Error as error:
        raise UserError(f"{path} cannot be read as CSV: {error}. Check its quotation marks.") from error
    return None


def _read_workbook(path: Path, required: Required) -> Table | None:
    tables = {}
    for title, rows in read_sheets(path).items():
        for above, row in enumerate(rows, 1):
            if header := _header(row, required):
                tables[title] = _body(path, header, enumerate(rows[above:], above + 1))
                break
    if len(tables) > 1:
        raise UserError(
            f"{path} has a table on each of the sheets {', '.join(tables)}. Keep one, or join them."
        )
    return next(iter(tables.values()), None)


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(
        (f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=strict
    )


def _cells(row: Sequence[str]) -> list[str]:
    """Without spaces around them, or the invisible marks that pasting and joining files leave."""
    return [cell.strip().strip("\ufeff\u200b\u200e\u200f\u202a\u202c\x1a").strip() for cell in row]


def _header(row: Sequence[str], required: Required) -> list[str] | None:
    names = [name.lower() for name in _cells(row)]
    return names if all(set(choices) & set(names) for choices in required) else None


def _body(path: Path, header: Sequence[str], rows: Iterable[tuple[int, list[str]]], hint: str = "") -> Table:
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path} has two columns named {repeated[0]}.")
    table = {}
    for number, row in rows:
        cells = _cells(row)
        if any(cells[len(header) :]):
            raise UserError(f"Line {number} of {path} has more cells than the header. {hint}")
        if any(cells) and [cell.lower() for cell in cells] != header:
            table[number] = dict(zip(header, cells, strict=False))
    return table


def _inert(cell: object) -> object:
    """Spreadsheets run text that starts like a formula; a leading apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *([_inert(cell) for cell in row] for row in rows)])
    return text.getvalue()
