"""Lists the clips of a folder that has a folder for each class."""

import logging
from collections.abc import Sequence
from pathlib import Path

from data_builders.my_videos.listing import HELP, SPLITS, Listed
from gesture_jax.data.clip import UNLABELLED
from gesture_jax.data.files import find_recordings
from gesture_jax.errors import UserError

log = logging.getLogger("gesture_jax.my_videos")


def list_folders(root: Path) -> list[Listed]:
    paths = [path for path in find_recordings(root) if path != root]
    root = _unwrapped(root, paths)
    names = [path.relative_to(root) for path in paths]
    has_splits = _has_splits(root, [name.parts for name in names if len(name.parts) > 1])
    listed = []
    for name in names:
        folders = list(name.parent.parts)
        split = SPLITS[folders.pop(0).lower()] if has_splits and folders else None
        if folders or split == "test":
            label = folders[0] if folders else UNLABELLED
            listed.append(Listed(name.as_posix(), label, {"video": root / name}, split=split))
        else:
            log.warning("Ignored %s: a clip is a video or a folder of frames inside a class's folder", name)
    return listed


def _unwrapped(root: Path, paths: Sequence[Path]) -> Path:
    """Unzipping often wraps everything in one more folder."""
    names = [path.relative_to(root).parts for path in paths]
    tops = {parts[0] for parts in names}
    if len(tops) == 1 and all(len(parts) > 2 for parts in names):
        return _unwrapped(root / tops.pop(), paths)
    return root


def _has_splits(root: Path, names: Sequence[tuple[str, ...]]) -> bool:
    """One folder named like a split, among others that are not, is a class unless it has class folders."""
    folders = {parts[0] for parts in names}
    splits = {name for name in folders if name.lower() in SPLITS}
    nested = {parts[1] for parts in names if parts[0] in splits and len(parts) > 2}
    if (len(splits) > 1 or len(nested) > 1) and (others := folders - splits):
        raise UserError(
            f"{root} has {', '.join(sorted(splits))}, and clips in {min(others)} beside them. "
            f"Move that folder, or name it train, val or test. {HELP}"
        )
    return splits == folders
