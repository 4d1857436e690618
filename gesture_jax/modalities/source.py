"""A clip's raw inputs: how each is read, and how a change in it is noticed."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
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
            stats = [(path.name, path.stat()) for path in _files(self.path)] if self.path else []
            # Archives give many files one modification time; the change time tells those apart.
            # In a download from an object store it only says when this machine fetched them.
            ctime = not (self.path and paths.url(self.path))
            states = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns * ctime) for name, s in stats]
        except OSError:
            states = []  # the reader will say why
        return f"{self.identity} {states}"

    def checksum(self) -> str:
        """Stands for the reader and the bytes, wherever they lie and whatever the file is called.

        It reads every byte. It is empty for a source that `file` did not make, or that cannot be read.
        """
        if self.path is None or not self.identity.startswith(f"{self.path.name} "):
            return ""
        try:
            content = _checksum(self.path, self.fingerprint().removeprefix(self.identity))
        except OSError:
            return ""
        reader = self.identity.removeprefix(self.path.name)
        return hashlib.sha256(f"{reader} {content}".encode()).hexdigest()[:32]


def _files(path: Path) -> list[Path]:
    return sorted(path.glob("[!.]*")) if path.is_dir() else [path]


@lru_cache(2**16)  # many clips may be cut from one video, and several producers read it
def _checksum(path: Path, _state: str) -> str:
    """It covers what readers look at: a file's suffix, and the names of the frames in a folder."""
    if not (path.is_file() or path.is_dir()):
        raise FileNotFoundError(path)
    digests = []
    for file in filter(Path.is_file, _files(path)):
        with file.open("rb") as stream:
            name = file.suffix.lower() if file == path else file.name
            digests.append((name, hashlib.file_digest(stream, "sha256").hexdigest()))
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def _refuse(reason: str, *_: object) -> NoReturn:
    raise ClipError(reason)


# "video": read(short_side) gives RGB frames. "depth": read() gives millimetres, or 8-bit levels.
# "skeleton": read() gives joints. "target" and "landmarks": read() gives what is known of the video.
Inputs = Mapping[str, Source]
