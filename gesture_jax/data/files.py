"""Finds a dataset's files however its copy is arranged."""

import filecmp
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from gesture_jax.errors import UserError
from gesture_jax.formats.images import IMAGE_SUFFIXES
from gesture_jax.formats.series import is_derived
from gesture_jax.formats.video import VIDEO_SUFFIXES

log = logging.getLogger(__name__)

_LITTER = (".", "__macosx", "thumbs.db", "desktop.ini")
_COLOUR = ("rgb", "color", "colour", "img", "images", "frames")


def source_folder(source: str, help_text: str) -> Path:
    """`help_text` says where to get the dataset and how its files are named."""
    if not source:
        raise UserError(f"Say where the raw files are with --config.data.source=FOLDER. {help_text}")
    root = Path(source).expanduser().absolute()
    if not root.is_dir():
        raise UserError(f"data.source is {source}, which is not a folder. {help_text}")
    return root


def _tidy(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.lower().startswith(_LITTER))


def _fail(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise UserError(f"The folder {error.filename} cannot be read: {error.strerror}.") from error


def _walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, in order and without hidden files. Linked folders are followed, each once."""
    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=_fail, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = _tidy(subfolders)
        yield Path(folder), subfolders, _tidy(names)


def matching(root: Path, pattern: str) -> Iterator[tuple[re.Match[str], Path]]:
    """Files and folders at any depth whose lower-cased path ends in `pattern`. A match is not entered."""
    search = re.compile(f"(?<=/)(?:{pattern})$").search
    for folder, subfolders, names in _walk(root):
        prefix = f"{folder.as_posix().lower()}/"
        found = {name: match for name in names + subfolders if (match := search(prefix + name.lower()))}
        subfolders[:] = [name for name in subfolders if name not in found]
        yield from ((match, folder / name) for name, match in found.items())


def find_files(source: str, pattern: str, help_text: str) -> list[tuple[re.Match[str], Path]]:
    """What is `matching` under `source`, which must be something. Copies of a file are given once."""
    found, first = [], dict[str, Path]()
    for match, path in matching(source_folder(source, help_text), pattern):
        other = first.setdefault(match[0], path)
        if other == path or path.is_dir():
            found.append((match, path))
        elif not filecmp.cmp(other, path, shallow=False):
            raise UserError(f"{other} and {path} have the same name but differ. Remove one of them.")
    if not found:
        raise UserError(f"{source} holds none of the dataset's files. {help_text}")
    return found


def find_recordings(root: Path, arrays: tuple[str, ...] = ()) -> list[Path]:
    """Every video under `root`, and every folder that holds images but no videos or folders.

    Where files with the suffixes `arrays` outnumber those, they are the recordings instead.
    """
    footage: list[Path] = []
    others: list[Path] = []
    for folder, subfolders, names in _walk(root):
        videos = [folder / name for name in names if name.lower().endswith(VIDEO_SUFFIXES)]
        images = sum(name.lower().endswith(IMAGE_SUFFIXES) for name in names)
        # A class's skeletons may have a few plots beside them.
        if not (videos or subfolders) and images > sum(name.lower().endswith(arrays) for name in names):
            footage.append(folder)
        else:
            footage += videos
            others += [folder / name for name in names if not name.lower().endswith(VIDEO_SUFFIXES)]
    recordings = [path for path in others if path.name.lower().endswith(arrays)]
    recordings = recordings if len(recordings) > len(footage) else footage
    if ignored := Counter(path.suffix.lower() for path in sorted({*footage, *others} - set(recordings))):
        counts = ", ".join(f"{count} {suffix or 'without a suffix'}" for suffix, count in ignored.items())
        log.warning("Ignored files that are not taken for clips: %s", counts)
    return recordings


def without_derived(recordings: Sequence[Path]) -> list[Path]:
    """Leaves out such as flow/ and depth.mkv where they lie beside their clip's rgb/ or color.mp4."""
    clips = {path.parent for path in recordings if path.stem.lower() in _COLOUR}
    derived = {path for path in recordings if path.parent in clips and is_derived(path.stem)}
    if derived:
        log.warning("Ignored %d recordings of flow, depth or masks, such as %s", len(derived), min(derived))
    return [path for path in recordings if path not in derived]
