"""A clip's raw inputs: how each is read, and how a change in it is noticed."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from gesture_jax.errors import ClipError
from gesture_jax.runtime import paths


@dataclasses.dataclass(frozen=True)
class Source:
    """One raw input of a clip. `read` must pickle; `identity` must change whenever its result may."""

    read: Callable[..., Any]
    identity: str
    path: Path | None = None  # a file or a folder of frames, whose changes count as changes of identity

    @classmethod
    def file(cls, path: Path, reader: Callable[..., Any], **options: Any) -> Source:
        read = partial(reader, path, **options)  # this also unwraps a reader that is a partial
        return cls(read, f"{path.name} {read.func.__qualname__} {read.keywords}", path)

    @classmethod
    def unusable(cls, reason: str) -> Source:
        """Has its clip skipped, for a reason that is known without reading it."""
        return cls(partial(_refuse, reason), reason)

    @property
    def absent(self) -> bool:
        return self.path is not None and not self.path.exists()

    def fingerprint(self) -> str:
        """The identity, with the size and times of each file as they are now."""
        try:
            files = sorted(self.path.glob("[!.]*")) if self.path and self.path.is_dir() else [self.path]
            stats = [(path.name, path.stat()) for path in files if path]
            # Archives give many files one modification time; the change time tells those apart.
            # In a download from an object store it only says when this machine fetched them.
            ctime = not (self.path and paths.url(self.path))
            states = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns * ctime) for name, s in stats]
        except OSError:
            states = []  # the reader will say why
        return f"{self.identity} {states}"


def _refuse(reason: str, *_: object) -> NoReturn:
    raise ClipError(reason)


# "video": read(short_side) gives RGB frames. "depth": read() gives millimetres, or 8-bit levels.
# "skeleton": read() gives joints. "target": read() gives the known `Target` of the video.
Inputs = Mapping[str, Source]
