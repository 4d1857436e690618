"""Where files go, and how they get there whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_dir() -> Path:
    """Holds what can be made or fetched again: built datasets, compiled programs and weights."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gesture_jax"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the name `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
