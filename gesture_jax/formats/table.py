"""Reads tables as spreadsheets save them, and writes CSV files that are safe to open in one."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from gesture_jax.errors import UserError

_SEPARATORS = ",;\t|"


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8 (in Excel, CSV UTF-8).") from error


def read_table(path: Path, required: Collection[str]) -> dict[int, dict[str, str]]:
    """Each row's cells under their lower-cased column names, by line number.

    The header is the first line that names the `required` columns, and it decides the separator.
    """
    lines = read_text(path).split("\n")
    try:
        for above, line in enumerate(lines, 1):
            for separator in _SEPARATORS:
                header = [name.lower() for name in _cells(next(_rows([line], separator), []))]
                if set(required) <= set(header):
                    return _body(path, header, lines[above:], separator, above)
    except csv.Error as error:
        raise UserError(f"{path} cannot be read as CSV: {error}. Check its quotation marks.") from error
    raise UserError(f"{path} needs a header line with the columns {' and '.join(required)}.")


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(
        (f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=strict
    )


def _cells(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _body(
    path: Path, header: Sequence[str], lines: Sequence[str], separator: str, above: int
) -> dict[int, dict[str, str]]:
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path} has two columns named {repeated[0]}.")
    table, rows = {}, _rows(lines, separator, strict=True)
    for cells in map(_cells, rows):
        number = above + rows.line_num
        if any(cells[len(header) :]):
            raise UserError(
                f"Line {number} of {path} has more cells than the header. "
                f"Put any that hold {separator!r} in quotes."
            )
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
