"""Copies files to and from an object store such as Google Cloud Storage, through fsspec.

fsspec does all the talking to the store, and only the mirroring of a folder is ours. Its experimental `rsync`
goes by size, which a new checkpoint may share with the last, and writes in place, where other processes may
be reading. Its caching file systems keep single files, not a folder that other libraries can open.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from gesture_jax.errors import UserError, out_of_space
from gesture_jax.runtime import disk

_DOWNLOADS = 16  # at a time


@contextmanager
def _store(url: str) -> Iterator[tuple[Any, str]]:
    """The file system of `url`, and its name there."""
    try:
        import fsspec

        store, name = fsspec.url_to_fs(url)
        store.invalidate_cache()  # other hosts write too
        yield store, name.rstrip("/")
    except ImportError as error:
        raise UserError(
            f"{url} needs a package that is missing ({error}). For gs://, pip install gcsfs."
        ) from error
    except Exception as error:  # every store's client has errors of its own
        if out_of_space(error):
            raise
        raise UserError(f"Cannot use {url}: {error}. Check the name, and your access to it.") from error


def upload(file: Path, url: str) -> None:
    """An object appears only once it is whole. The file takes its time, and so counts as up to date."""
    with _store(url) as (store, name):
        store.put_file(str(file), name)
        _stamp(file, store.modified(name).timestamp())


def download(url: str, path: Path) -> None:
    """Makes `path` a copy of the file or folder at `url`, but for hidden files such as locks."""
    with _store(url) as (store, root), ThreadPoolExecutor(_DOWNLOADS) as pool:

        def update(file: Path) -> None:
            modified = store.modified(wanted[file]).timestamp()
            if not file.is_file() or abs(file.stat().st_mtime - modified) > 1e-4:
                file.parent.mkdir(parents=True, exist_ok=True)
                partial = file.with_name(f".download-{os.getpid()}-{file.name}")
                try:
                    with disk.writing(file):
                        store.get_file(wanted[file], str(partial))
                        _stamp(partial, modified)
                        disk.commit(partial, file)
                finally:
                    partial.unlink(missing_ok=True)

        names = {name: PurePosixPath(name).relative_to(root) for name in store.find(root)}
        wanted = {path / below: name for name, below in names.items() if _shown(below) and name[-1] != "/"}
        needed = {entry for file in wanted for entry in (file, *file.parents)}
        for stale in sorted({path, *path.rglob("*")} - needed, reverse=True):
            if _shown(stale.relative_to(path)):
                with suppress(OSError):  # a folder that still holds a hidden file
                    stale.rmdir() if stale.is_dir() else stale.unlink()
        list(pool.map(update, wanted))


def delete(url: str) -> None:
    with _store(url) as (store, name), suppress(FileNotFoundError):
        store.rm_file(name)


def _shown(relative: PurePosixPath | Path) -> bool:
    """This also keeps an object named with `..` from landing outside the folder."""
    return not any(part.startswith(".") for part in relative.parts)


def _stamp(file: Path, time: float) -> None:
    os.utime(file, (time, time))
