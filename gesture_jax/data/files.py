"""Finds a dataset's files however its copy is arranged."""

import filecmp
import os
import re
from collections.abc import Iterator
from pathlib import Path

from gesture_jax.errors import UserError


def _walk(root: Path) -> Iterator[Path]:
    """Every file that is not hidden. Linked folders are followed, each once."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def find_files(source: str, pattern: str, help_text: str) -> list[tuple[re.Match[str], Path]]:
    """The files at any depth under `source` whose lower-cased name matches `pattern`.

    `help_text` says where to get the dataset and how its files are named.
    """
    if not source:
        raise UserError(f"Say where the raw files are with --config.data.source=FOLDER. {help_text}")
    root = Path(source).expanduser()
    if not root.is_dir():
        raise UserError(f"data.source is {source}, which is not a folder. {help_text}")
    found: dict[str, tuple[re.Match[str], Path]] = {}
    for path in _walk(root):
        if match := re.fullmatch(pattern, path.name.lower()):
            _, first = found.setdefault(match[0], (match, path))
            if first != path and not filecmp.cmp(first, path, shallow=False):
                raise UserError(f"{first} and {path} have the same name but differ. Remove one of them.")
    if not found:
        raise UserError(f"{source} holds none of the dataset's files. {help_text}")
    return list(found.values())
