"""The builds in a data folder: their sizes, when each was last used, and which ones later builds replace."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from gesture_jax.data.builder import USED
from gesture_jax.data.shards import Shard

_NAME = re.compile(r"(\w+_[0-9a-f]{8})_[0-9a-f]{16}")  # the producer and its settings, then the sources


@dataclass(frozen=True)
class Build:
    folder: Path
    size: int  # in bytes
    used: float  # when a run last opened it, in seconds since the epoch
    clips: int
    replaced: bool  # a finished build that was used later has the same settings and most of these clips

    def delete(self) -> bool:
        """Leaves a build alone while it is being written."""
        try:
            with FileLock(self.folder / ".lock", timeout=0):
                shutil.rmtree(self.folder, ignore_errors=True)
        except Timeout:
            return False
        if not any(self.folder.parent.iterdir()):
            self.folder.parent.rmdir()
        return not self.folder.exists()


def _last_use(folder: Path) -> float:
    return max(path.stat().st_mtime for path in [*folder.glob(USED), *folder.glob("shard-*.json")])


def list_builds(data_dir: Path) -> list[Build]:
    """The most recently used come first. Nothing else that lies in `data_dir` is listed."""
    folders = {index.parent for index in data_dir.glob("*/*/*/shard-*.json")}
    builds: list[Build] = []
    later: list[tuple[object, set[str]]] = []
    for folder in sorted(folders, key=_last_use, reverse=True):
        if not (name := _NAME.fullmatch(folder.parent.name)):
            continue
        family = folder.parents[1], name[1], folder.name
        shards = filter(None, map(Shard.at, folder.glob("shard-*.json")))
        clips = [{entry.key, entry.source or entry.key} for shard in shards for entry in shard.entries()]
        replaced = any(
            2 * sum(not names.isdisjoint(clip) for clip in clips) > len(clips)
            for other, names in later
            if other == family
        )
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        builds.append(Build(folder, size, _last_use(folder), len(clips), replaced))
        if (folder / USED).exists() and not replaced:
            later.append((family, set().union(*clips)))
    return builds
