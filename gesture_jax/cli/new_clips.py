"""Turns the paths given to `predict` into clips, each with the recordings that belong together."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from gesture_jax.data.files import find_recordings, matching, without_derived
from gesture_jax.errors import UserError

_SENSOR_FILES = {"depth": r"[^/]*\.(mat|bin|npy)", "skeleton": r"[^/]*\.(mat|skeleton|txt|npy)"}
_KIND_IN_NAME = re.compile(r"[-_. ](colou?r|rgb|video|depth|skeleton)$|^[mk]_(?=\d+$)", re.IGNORECASE)


def find_new_clips(given: Mapping[str, Sequence[Path]]) -> list[dict[str, Path]]:
    """From the paths of each kind of input. Several recordings of several kinds are paired by name."""
    found = {
        kind: [named for path in paths for named in _recordings(kind, path)]
        for kind, paths in given.items()
        if paths
    }
    if len(found) == 1:
        return [{kind: path} for kind in found for _, path in found[kind]]
    single = all(len(recordings) == 1 for recordings in found.values())
    clips: dict[Path, dict[str, Path]] = {}
    for kind, recordings in found.items():
        for name, path in recordings:
            key = Path() if single else name.parent / _KIND_IN_NAME.sub("", name.stem)
            if (other := clips.setdefault(key, {}).setdefault(kind, path)) != path:
                raise UserError(f"{other} and {path} cannot be paired by name. Give them separately.")
    return list(clips.values())


def _recordings(kind: str, path: Path) -> list[tuple[Path, Path]]:
    """Each recording under `path`, with its name there. Without any, `path` is left to the reader."""
    inside = []
    if path.is_dir():
        inside = [] if kind == "skeleton" else find_recordings(path)
        if kind == "video":
            inside = without_derived(inside)
        else:
            inside += [file for _, file in matching(path, _SENSOR_FILES[kind])]
    if inside in ([], [path]):
        return [(Path(path.name), path)]
    return [(file.relative_to(path), file) for file in inside]
