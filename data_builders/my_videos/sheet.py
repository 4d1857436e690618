"""Lists the clips of a table."""

import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from data_builders.my_videos.listing import HELP, Listed
from gesture_jax.data.names import folded, split_named
from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.readers import has_clock, length
from gesture_jax.formats.table import read_table
from gesture_jax.formats.timing import FPS, WHOLE, Span
from gesture_jax.formats.video import VIDEO_SUFFIXES

log = logging.getLogger("gesture_jax.my_videos")

MISSING_SHARE = 0.1  # of a column's files; a table that lacks more is refused

_FILES = {"path": "video", "depth": "depth", "skeleton": "skeleton"}
_COLUMNS = (*_FILES, "label", "subject", "split", "start", "end", "fps")
_TIME_COLUMN = re.compile(r"(start|end)[\W_]*(?:time)?[\W_]*(?:s|secs?|seconds)?\W*")
_NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,2})?"
_NOTHING = ("na", "n/a", "nan", "null", "none", "-")  # as R, pandas and people write an empty cell
_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)|Err:\d+")


def list_sheet(path: Path) -> list[Listed]:
    if path.suffix.lower() in (*VIDEO_SUFFIXES, ".xls", ".ods", ".numbers", ".zip", ".npy"):
        raise UserError(f"data.source is a {path.suffix} file. {HELP}")
    rows = {number: _renamed(row) for number, row in read_table(path, (["label"], _FILES)).items()}
    if unknown := sorted({name for row in rows.values() for name in row} - {"", *_COLUMNS}):
        log.warning("Ignored the column(s) %s. Those read are %s.", ", ".join(unknown), ", ".join(_COLUMNS))
    has_splits = any(row.get("split") for row in rows.values())
    finder, listed = _Finder(path.parent), {}
    for number, row in rows.items():
        try:
            listed[number] = _listed(dict.fromkeys(_COLUMNS, "") | row, finder, has_splits)
        except ValueError as error:
            raise UserError(f"Line {number} of {path}: {error}.") from error
    for number, entry in list(listed.items()):
        if not (entry.label or any(file.suffix or file.exists() for file in entry.files.values())):
            log.warning("Ignored line %d, which has no label and names no recording: %s", number, entry.name)
            del listed[number]  # such as a row of totals
    _check_files(path, listed)
    _check_spans(path, listed)
    if blank := [number for number, entry in listed.items() if not entry.label]:
        log.warning(
            "%d line(s) have no label, from line %d. They only get predictions.", len(blank), blank[0]
        )
    return list(listed.values())


def _renamed(row: Mapping[str, str]) -> dict[str, str]:
    """Takes columns such as `start_time` and `end (s)` for `start` and `end`, unless those are there too."""
    times = {
        name: match[1] for name in row if (match := _TIME_COLUMN.fullmatch(name)) and match[1] not in row
    }
    return {times.get(name, name): cell for name, cell in row.items()}


class _Finder:
    """Finds files as Windows would, whatever the letter case of their names."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names = cache(lambda folder: {folded(path.name): path for path in folder.iterdir()})

    def __call__(self, name: str) -> Path:
        path = self._folder
        for part in (Path.home() / name[2:] if name.startswith("~/") else Path(name)).parts:
            path /= part
            with suppress(OSError):  # the reader will say what is wrong
                path = path if path.exists() else self._names(path.parent).get(folded(part), path)
        return path


def _listed(row: dict[str, str], find: _Finder, has_splits: bool) -> Listed:
    for column in _COLUMNS:
        if _FAILED_FORMULA.fullmatch(row[column]):
            raise ValueError(f"its {column} is a formula without a result; put the value in its place")
        if column in ("split", "start", "end", "fps"):  # East Asian keyboards type wide letters and digits
            row[column] = unicodedata.normalize("NFKC", row[column])
        if column not in ("label", "subject", "split") and row[column].lower() in _NOTHING:
            row[column] = ""
    names = {_FILES[column]: row[column].replace("\\", "/") for column in _FILES if row[column]}
    if not names:
        raise ValueError("it names no file")
    files = {kind: find(name) for kind, name in names.items()}
    if "video" in files and files["video"].suffix.lower() in (".npy", ".skeleton"):
        raise ValueError(f"its path is {names['video']}; name that column skeleton or depth")
    split = split_named(row["split"])
    if has_splits and row["label"] and not split:
        raise ValueError(f"its split is {row['split']!r}; write train, val or test on every line")
    span = Span(_seconds(row["start"], 0), _seconds(row["end"], math.inf))
    if span.start >= span.end:
        raise ValueError("its end is not after its start")
    return Listed(
        next(iter(names.values())), row["label"], files, row["subject"], split, span, _rate(row["fps"])
    )


def _seconds(text: str, default: float) -> float:
    if not text:
        return default
    if not (match := re.fullmatch(rf"\+?((?:\d+:){{0,2}}{_NUMBER})\s*(?:s|sec)?", text.lower())):
        raise ValueError(f"{text!r} is not a time; write seconds (12.5), or minutes and seconds (1:02.5)")
    parts = reversed(match[1].replace(",", ".").split(":"))
    return float(sum(float(part) * 60**place for place, part in enumerate(parts)))


def _rate(text: str) -> float | None:
    if not text:
        return None
    if not re.fullmatch(_NUMBER, text.lower()) or not (rate := float(text.replace(",", "."))):
        raise ValueError(f"its fps is {text!r}; write the frames a second, such as 30")
    return rate


def _check_files(table: Path, listed: Mapping[int, Listed]) -> None:
    """Refuses a table that lacks many files. A column that lacks all is unused, if another has its own."""
    columns: dict[str, dict[int, Path]] = defaultdict(dict)
    for number, entry in listed.items():
        for kind, path in entry.files.items():
            columns[kind][number] = path
    missing = {kind: [n for n, path in paths.items() if not path.exists()] for kind, paths in columns.items()}
    partly_there = [kind for kind in columns if len(missing[kind]) < len(columns[kind])]
    for kind in partly_there or columns:
        if len(lines := missing[kind]) > max(1, MISSING_SHARE * len(columns[kind])):
            raise UserError(
                f"{len(lines)} of the {len(columns[kind])} {kind} files that {table} lists are missing. The "
                f"first, on line {lines[0]}, is {columns[kind][lines[0]]}. Paths count from the "
                "table's folder. Correct them, add the files, or remove those lines."
            )


def _check_spans(table: Path, listed: Mapping[int, Listed]) -> None:
    """Refuses a span that runs past its recording. Only the skeletons' producer may know their rate."""
    lasts, assumed = cache(length), set()
    for number, entry in listed.items():
        for kind, path in entry.files.items() if entry.span != WHOLE else ():
            if not (entry.fps or has_clock(kind, path)):
                assumed.add(kind)
            if kind == "skeleton" and not entry.fps:
                continue
            with suppress(ClipError):  # the clip will be skipped, with the cause
                if entry.span.overruns(seconds := lasts(kind, path, entry.fps or FPS)):
                    span = f"{entry.span.start:g} to {entry.span.end:g} s".replace("inf s", "the end")
                    raise UserError(
                        f"Line {number} of {table} runs from {span}, past the end of {path.name}, which "
                        f"lasts {seconds:.2f} s. Write seconds (62.5), or minutes and seconds (1:02.5)"
                        + ("." if has_clock(kind, path) else ", and the file's rate in an fps column.")
                    )
    if "skeleton" in assumed:
        log.warning(
            "Skeletons are cut at modalities.skeleton.fps frames a second, %g unless you set it.", FPS
        )
    if assumed - {"skeleton"}:
        log.warning(
            "Frame folders and depth arrays are cut at %g frames a second. An fps column changes that.", FPS
        )
