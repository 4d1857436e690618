"""Reads the cells of an Excel workbook as text."""

import datetime
import warnings
from pathlib import Path
from typing import Any

from gesture_jax.errors import UserError

NO_VALUE = "#VALUE!"  # stands for a formula whose result was not saved


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, by its title. A merged cell's text fills all that it covers."""
    import openpyxl  # it takes a while to load, and few runs need it

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it does not keep
            values, formulas = (openpyxl.load_workbook(path, data_only=only) for only in (True, False))
    except Exception as error:  # it reports a damaged file through many types
        raise UserError(f"{path} cannot be read as a workbook: {error}. Save it again, or as CSV.") from error
    return {
        sheet.title: _rows(sheet, formulas[sheet.title])
        for sheet in values.worksheets
        if sheet.sheet_state == "visible"
    }


def _rows(sheet: Any, formulas: Any) -> list[list[str]]:
    rows = [
        [_text(cell, formulas[cell.coordinate].data_type == "f") for cell in row] for row in sheet.iter_rows()
    ]
    for merged in sheet.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def _text(cell: Any, is_formula: bool) -> str:
    match value := cell.value:
        case None:
            return NO_VALUE if is_formula and cell.data_type == "n" else ""
        case datetime.time():
            since_midnight = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
            return _clock(since_midnight, cell.number_format)
        case datetime.timedelta():
            return _clock(value, cell.number_format)
        case float():
            return f"{value:.15g}"
    return str(value)


def _clock(time: datetime.timedelta, number_format: str) -> str:
    """As the cell shows it. Excel takes a typed 1:02 for an hour and two minutes, but still shows 1:02."""
    minutes, seconds = divmod(time.total_seconds(), 60)
    shown = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    return f"{shown}:{seconds:06.3f}" if "s" in number_format.lower() else shown
