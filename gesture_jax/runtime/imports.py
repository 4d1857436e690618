"""Lets a user's modules be imported beside ours. Many projects have a `configs` or `data_builders` too."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

SHIPPED = Path(__file__).resolve().parents[2]  # holds our configs/ and data_builders/


class SharedPackages:
    """Python's last resort for a module of those two packages: it looks in every package of that name."""

    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> ModuleSpec | None:
        package = name.rpartition(".")[0]
        if package not in ("configs", "data_builders"):
            return None
        return PathFinder.find_spec(name, [str(Path(root, package)) for root in (str(SHIPPED), *sys.path)])


def search_current_folder_last() -> None:
    """`python -m` searches it first, and the script `gesture-jax` not at all."""
    ours, here = str(SHIPPED), str(Path.cwd())
    if here != ours:
        sys.path[:] = dict.fromkeys([*(entry for entry in sys.path if entry not in ("", here)), ours, here])


def search_beside(file: str) -> None:
    """Lets `FILE[:OPTIONS]` import its neighbours, and a config name a builder that it defines itself."""
    path = Path(file if file.endswith(".py") else file.rpartition(":")[0])
    if path.is_file() and (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
