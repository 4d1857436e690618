"""Lists the clips of a folder that has a folder for each class, and perhaps for each split and subject."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from data_builders.my_videos.listing import HELP, Listed
from gesture_jax.data.clip import UNLABELLED
from gesture_jax.data.files import find_recordings, without_derived
from gesture_jax.data.names import folded, split_named
from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.readers import open_array

log = logging.getLogger("gesture_jax.my_videos")

_ARRAYS = (".npy", ".skeleton")
_NUMBERED = r"(?:[\W_]*\d+|[\W_]+[a-z])"  # as in take2 and camera_b
_PERSON = re.compile(
    rf"(?:person|subject|signer|participant|performer)(?:{_NUMBERED}|[\W_]+\w+)"
    rf"|(?:subj?|user|actor|volunteer|patient){_NUMBERED}|[psu][\W_]*\d+"
)
_OCCASION = re.compile(
    rf"(?:session|day|take|trial|rep|batch|part|cam|camera|view|recording){_NUMBERED}|[\d_-]{{8,}}"
)
_GESTURE = re.compile(
    r"(?<![a-z])(?:wav(?:e|ing)|clap|swip|point|thumb|push|pull|punch|kick|jump|walk|squat|throw|circle|fist|"
    r"pinch|zoom|hello|thank|background|(?:stop|sit|stand|fall|nod|yes|no|ok|idle)(?![a-z]))"
)

Folders = list[list[str]]  # for each clip, the folders above it that have not been explained yet


def list_folders(root: Path) -> list[Listed]:
    paths = [path for path in without_derived(find_recordings(root, _ARRAYS)) if path != root]
    root = _unwrapped(root, paths)
    names = [path.relative_to(root) for path in paths]
    folders = [list(name.parent.parts) for name in names]
    splits = _take(folders, _split_level(folders))
    label_level, subject_level = _class_and_subject_levels(folders)
    if not any(splits):
        _refuse_stray_splits(root, folders, label_level)
    listed = []
    for name, above, folder in zip(names, folders, splits, strict=True):
        split, label = split_named(folder), _at(above, label_level) or UNLABELLED
        if label or split == "test":
            files = {_kind(root / name): root / name}
            listed.append(Listed(name.as_posix(), label, files, _at(above, subject_level), split))
        else:
            log.warning("Ignored %s: a clip is a video or a folder of frames inside a class's folder", name)
    return listed


def _kind(path: Path) -> str:
    if path.is_dir() or path.suffix.lower() not in _ARRAYS:
        return "video"
    with suppress(ClipError):  # the reader will say what is wrong
        if path.suffix.lower() == ".npy" and len(shape := open_array(path).shape) == 3 and min(shape[1:]) > 8:
            return "depth"
    return "skeleton"


def _unwrapped(root: Path, paths: Sequence[Path]) -> Path:
    """Unzipping often wraps everything in one more folder."""
    names = [path.relative_to(root).parts for path in paths]
    tops = {parts[0] for parts in names}
    if len(tops) == 1 and all(len(parts) > 2 for parts in names):
        return _unwrapped(root / tops.pop(), paths)
    return root


def _at(above: Sequence[str], level: int | None) -> str:
    return above[level] if level is not None and level < len(above) else ""


def _take(folders: Folders, level: int | None) -> list[str]:
    return [above.pop(level) if level is not None and above else "" for above in folders]


def _levels(folders: Folders) -> list[set[str]]:
    """The names at each depth that most clips reach, of those that lie in any folder."""
    depths = zip_longest(*filter(None, folders), fillvalue="")
    return [set(map(folded, names)) - {""} for names in depths if 2 * names.count("") < len(names)]


def _split_level(folders: Folders) -> int | None:
    depths = enumerate(zip(*filter(None, folders), strict=False))
    return next((level for level, names in depths if all(map(split_named, set(names)))), None)


def _class_and_subject_levels(folders: Folders) -> tuple[int, int | None]:
    """The classes are the top folders, unless the names there or below show those to be something else."""
    levels = {n: names for n, names in enumerate(_levels(folders)) if len(names) > 1}
    people = [n for n, names in levels.items() if all(map(_PERSON.fullmatch, names))]
    others = [n for n in levels if n not in people and not all(map(_OCCASION.fullmatch, levels[n]))]
    # Folders above the classes hold the same classes, so wave/a and clap/b is not such a layout.
    if not others or (others[0] > min(levels) and not _recur(folders, others[0])):
        top = min(levels, default=0)
        return top, next((n for n in people if n != top), None)
    label, *deeper = others
    unexplained = not (people or _names_gestures(levels[label]) or any(map(split_named, levels[label])))
    if unexplained and deeper and _recur(folders, deeper[0]):
        if _names_gestures(levels[deeper[0]]):
            label, people = deeper[0], [label]
        else:
            log.warning(
                "The classes are taken to be %s. If those are people, and the classes are %s, set "
                "data.subject to a pattern that finds the people's folders, such as '^([^/]+)/'.",
                _some(levels[label]),
                _some(levels[deeper[0]]),
            )
    if people or label:
        subjects = f", and the subjects {_some(levels[people[0]])}" if people else ""
        log.warning("From the folders' names, the classes are %s%s.", _some(levels[label]), subjects)
    return label, next(iter(people), None)


def _recur(folders: Folders, level: int) -> bool:
    """Whether most names at this depth turn up in several of the folders above."""
    parents = defaultdict(set)
    for above in folders:
        if level < len(above):
            parents[folded(above[level])].add(tuple(above[:level]))
    return 2 * sum(len(found) > 1 for found in parents.values()) >= len(parents)


def _names_gestures(names: set[str]) -> bool:
    return 2 * sum(bool(_GESTURE.search(name)) for name in names) >= len(names)


def _some(names: set[str]) -> str:
    return ", ".join(sorted(names)[:4]) + (" and more" if len(names) > 4 else "")


def _refuse_stray_splits(root: Path, folders: Folders, label_level: int) -> None:
    """Refuses a split that only some clips follow. One class may be named like a split, such as train."""
    for level in range(max(map(len, folders), default=0)):
        inside = [above for above in folders if split_named(_at(above, level))]
        splits = {above[level] for above in inside}
        if level == label_level:
            is_split = len(splits) > 1 or len({_at(above, level + 1) for above in inside} - {""}) > 1
        else:
            is_split = len({tuple(above[: level + 1]) for above in inside}) > 1
        others = [
            "/".join(above[: level + 1]) for above in folders if above and _at(above, level) not in splits
        ]
        if is_split and others:
            raise UserError(
                f"{root} has {', '.join(sorted(splits))}, and clips in {min(others)} beside them. "
                f"Move those clips, or name their folder train, val or test. {HELP}"
            )
