"""Tells apart the series of pictures that share a folder, such as img_0001.jpg and flow_x_0001.jpg."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

from gesture_jax.errors import ClipError

Series = list[Path]
Preference = Callable[[Path], bool]  # judges a series by one of its files

_DERIVED = re.compile(r"(?<![a-z])(flows?|depths?|masks?|seg|segmentation|ir|thumbs?|thumbnails?)(?![a-z])")


def is_derived(name: str) -> bool:
    """Whether a name says that its pictures are not the camera's own."""
    return bool(_DERIVED.search(name.lower()))


def one_series(paths: Sequence[Path], preferences: Iterable[Preference]) -> Series:
    """The series that the first decisive preference picks. A few strays, such as a cover, are left out."""
    found = [part for named in _grouped(paths, _pattern) for part in _views(named)]
    longest = max(map(len, found))
    series = [files for files in found if len(files) > min(2, longest / 3)]
    if longest == 1 or 2 * sum(map(len, series)) < len(paths) or len(series) > 16:  # names with no pattern
        return list(paths)
    for prefers in preferences:
        if len(series) > 1:
            series = [files for files in series if prefers(files[len(files) // 2])] or series
    if len(series) > 1:
        first, second = (files[0] for files in series[:2])
        raise ClipError(
            f"{first.parent.name} holds several series of frames, such as {first.name} and {second.name}; "
            "give each a folder of its own"
        )
    return series[0]


def _grouped(paths: Iterable[Path], key: Callable[[Path], Hashable]) -> list[Series]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return list(groups.values())


def _pattern(path: Path) -> str:
    return re.sub(r"\d+", "0", path.stem.lower())


def _views(paths: Series) -> list[Series]:
    """Divides names of one pattern that count the same frames over: 1.jpg and 1.png, cam1_1 and cam2_1."""
    if 3 * len({path.stem for path in paths}) <= 2 * len(paths):
        return _grouped(paths, lambda path: path.suffix.lower())
    numbers = {path: re.findall(r"\d+", path.stem) for path in paths}
    fields = [set(values) for values in zip(*numbers.values(), strict=True)]
    varying = sorted((len(values), place) for place, values in enumerate(fields) if len(values) > 1)
    if len(varying) == 2 and len(fields) <= 3:  # more numbers than that are a date and a time
        (_, view), (frames, _) = varying
        if max(map(len, fields[view])) <= 3 and 3 * frames <= 2 * len(paths):
            return _grouped(paths, lambda path: numbers[path][view])
    return [paths]
