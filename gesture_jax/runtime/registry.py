"""The objects that configs and saved models know by name: ours, the caller's, and other packages'."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from typing import Any

GROUP = "gesture_jax"  # of the entry points. Each is a module that registers its objects when it is imported.


@cache
def _load_installed() -> None:
    for entry in entry_points(group=GROUP):
        entry.load()


class Unregistered(ValueError):
    """A name stands for nothing in this process."""

    def __init__(self, kind: str, name: str, choices: Iterable[str]) -> None:
        self.kind, self.name, self.choices = kind, name, tuple(choices)
        super().__init__(kind, name, self.choices)  # from which a worker's error is made again in its parent

    def __str__(self) -> str:
        return f"there is no {self.kind} {self.name!r}; choose from {', '.join(self.choices)}"


class Registry[T](dict[str, T]):
    """A name is only ever looked up. Nothing is imported because a file names it."""

    def __init__(self, kind: str, *objects: Any, **named: T) -> None:
        super().__init__({each.name: each for each in objects}, **named)
        self.kind, self.built_in = kind, frozenset(self)

    def __missing__(self, name: str) -> T:
        _load_installed()
        if name in self:
            return self[name]
        raise Unregistered(self.kind, name, self)

    def complete(self) -> "Registry[T]":
        """With the objects of all installed packages."""
        _load_installed()
        return self
