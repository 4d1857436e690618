"""Lists the clips of a CSV file."""

import logging
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from data_builders.my_videos.listing import HELP, SPLITS, Listed, folded
from gesture_jax.errors import UserError
from gesture_jax.formats.table import read_table
from gesture_jax.formats.video import VIDEO_SUFFIXES, WHOLE, Span

log = logging.getLogger("gesture_jax.my_videos")

_FILES = {"path": "video", "depth": "depth", "skeleton": "skeleton"}
_COLUMNS = (*_FILES, "label", "subject", "split", "start", "end")


def list_sheet(path: Path) -> list[Listed]:
    if path.suffix.lower() in (*VIDEO_SUFFIXES, ".xlsx", ".xls", ".ods", ".zip"):
        raise UserError(f"data.source is a {path.suffix} file. {HELP}")
    rows = read_table(path, ("path", "label"))
    if unknown := sorted({name for row in rows.values() for name in row} - {"", *_COLUMNS}):
        log.warning("Ignored the column(s) %s. Those read are %s.", ", ".join(unknown), ", ".join(_COLUMNS))
    has_splits = any(row.get("split") for row in rows.values())
    finder, listed = _Finder(path.parent), []
    for number, row in rows.items():
        try:
            listed.append(_listed(dict.fromkeys(_COLUMNS, "") | row, finder, has_splits))
        except ValueError as error:
            raise UserError(f"Line {number} of {path}: {error}.") from error
    return listed


class _Finder:
    """Finds files as Windows would, whatever the letter case of their names."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names = cache(lambda folder: {folded(path.name): path for path in folder.iterdir()})

    def __call__(self, name: str) -> Path:
        path = self._folder
        for part in Path(name).parts:
            path /= part
            with suppress(OSError):  # the reader will say what is wrong
                path = path if path.exists() else self._names(path.parent).get(folded(part), path)
        return path


def _listed(row: Mapping[str, str], find: _Finder, has_splits: bool) -> Listed:
    names = {_FILES[column]: row[column].replace("\\", "/") for column in _FILES if row[column]}
    if not names:
        raise ValueError("it names no file")
    files = {kind: find(name) for kind, name in names.items()}
    split = SPLITS.get(row["split"].lower())
    if has_splits and row["label"] and not split:
        raise ValueError(f"its split is {row['split']!r}; write train, val or test on every line")
    span = Span(_seconds(row["start"], 0), _seconds(row["end"], math.inf))
    if span.start >= span.end:
        raise ValueError("its end is not after its start")
    if span != WHOLE and (list(files) != ["video"] or files["video"].is_dir()):
        raise ValueError("start and end cut only videos; frame folders, depth and skeletons have no clock")
    return Listed(next(iter(names.values())), row["label"], files, row["subject"], split, span)


def _seconds(text: str, default: float) -> float:
    if not text:
        return default
    if not re.fullmatch(r"(\d+:){0,2}(\d+|\d*[.,]\d+)", text):
        raise ValueError(f"{text!r} is not a time; write seconds (12.5), or minutes and seconds (1:02.5)")
    parts = reversed(text.replace(",", ".").split(":"))
    return float(sum(float(part) * 60**place for place, part in enumerate(parts)))
