"""Local writes that survive a power cut, and that say where the disk was full."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gesture_jax.errors import out_of_space


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot flush a folder
            raise
    finally:
        os.close(descriptor)


def commit(partial: Path, path: Path) -> None:
    """Renames a finished file or folder. Unflushed, it could have its name and no content after a crash."""
    for entry in (*partial.rglob("*"), partial):
        _flush(entry)
    partial.replace(path)
    _flush(path.parent)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns any library's report of a full disk into an `OSError` that names `path`."""
    try:
        yield
    except Exception as error:
        if code := out_of_space(error):
            raise OSError(code, os.strerror(code), str(path)) from error
        raise
