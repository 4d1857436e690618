"""Where files go, and how they get there whole.

A folder in an object store, such as `gs://bucket/run`, has a twin in the cache, on which all code works.
`pull` brings the twin up to date, and what is written there through `atomic` is uploaded.

Passing etils' `epath.Path` or fsspec's files around would not spare us the twin. Worker processes, FFmpeg and
memory maps need local files, and training reads each frame many times. Nor does either library flush a file
to the disk before it takes its name.
"""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from gesture_jax.errors import UserError
from gesture_jax.runtime import disk, remote


def cache_dir() -> Path:
    """Holds what can be made or fetched again: built datasets, compiled programs and weights."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gesture_jax"


def _twins() -> Path:
    return cache_dir().absolute() / "remote"


def local(location: str | Path) -> Path:
    """The path that a user's text names, or the twin of a URL."""
    if not (match := re.fullmatch(r"([a-z][a-z0-9]*)://(.*?)/*", str(location))):
        return Path(location).expanduser()
    scheme, names = match[1], match[2].split("/")
    if {"", ".", ".."} & set(names) or re.search(r"[*?\[#]|::", match[2]):
        raise UserError(f"{location} does not name one folder. Write it as {scheme}://BUCKET/FOLDER.")
    return _twins().joinpath(scheme, *names)


def url(path: Path) -> str | None:
    """What `path` is the twin of, if anything."""
    if not path.is_relative_to(_twins()):
        return None
    scheme, *names = path.relative_to(_twins()).parts
    return f"{scheme}://{'/'.join(names)}"


def shown(path: Path) -> str:
    """The name by which the user knows `path`."""
    return url(path) or str(path)


def pull(path: Path) -> None:
    if source := url(path):
        remote.download(source, path)


def push(path: Path) -> None:
    """Uploads a file or folder that another library wrote."""
    if url(path):
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            remote.upload(file, shown(file))


def remove(file: Path) -> None:
    if target := url(file):
        remote.delete(target)
    file.unlink(missing_ok=True)


def hold(workdir: Path) -> AbstractContextManager[object]:
    """Makes a work directory, and keeps other runs out of it."""
    from filelock import FileLock, Timeout  # prediction starts without it

    if workdir.is_file():
        raise UserError(f"--workdir {shown(workdir)} is a file. Give a folder.")
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(workdir / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise UserError(
            f"Another run is using {shown(workdir)}. Wait for it, or choose another --workdir."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the name `path` only once it is complete and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        with disk.writing(path):
            yield partial
            if target := url(path):
                remote.upload(partial, target)
            disk.commit(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
