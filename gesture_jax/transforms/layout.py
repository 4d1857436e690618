"""A layout: which joints a skeleton has, how they connect, and what is given for each."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

MOST_JOINTS = 1024  # of all people together; MediaPipe's body, hands and face have 543


def other_side(names: Sequence[str]) -> list[int]:
    """For each name, the index of its twin on the other side of the body, or its own."""
    twin, index = {"left": "right", "right": "left"}, {name: place for place, name in enumerate(names)}
    return [
        index.get("_".join(twin.get(word, word) for word in name.split("_")), index[name]) for name in names
    ]


@dataclass(frozen=True)
class Layout:
    """A skeleton's joints in their stored order. The words left and right in their names pair them."""

    joints: tuple[str, ...]
    parents: tuple[int, ...]  # a root is its own parent
    axes: int = 3
    confidence: bool = False  # follows each joint's coordinates
    people: int = 1
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "joints", tuple(self.joints))
        object.__setattr__(self, "parents", tuple(self.parents))
        count = len(self.joints)
        if self.axes not in (2, 3):
            raise ValueError("a layout has 2 or 3 axes")
        if not (self.people > 0 and 0 < count * self.people <= MOST_JOINTS):
            raise ValueError(f"a layout has 1 to {MOST_JOINTS} joints")
        if len(set(self.joints)) < count:
            raise ValueError("two joints of the layout have the same name")
        if len(self.parents) != count or not all(0 <= parent < count for parent in self.parents):
            raise ValueError("each joint of a layout needs one of them as its parent")
        if any(self.parents[root] != root for root in self.roots):
            raise ValueError("the parents of a layout's joints form a circle; make the root its own parent")

    @classmethod
    def of(cls, name: str = "", /, **parents: str) -> Layout:
        """From each joint's name and its parent's, in the stored order."""
        joints = tuple(parents)
        if unknown := set(parents.values()) - set(joints):
            raise ValueError(f"the parent {min(unknown)!r} is not a joint of the layout")
        return cls(joints, tuple(map(joints.index, parents.values())), name=name)

    @classmethod
    def read(cls, path: Path) -> Layout:
        """From a JSON object that maps each joint to its parent, which is null for the root."""
        try:
            parents = json.loads(path.read_bytes())
            return cls.of(**{joint: parent or joint for joint, parent in parents.items()})
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise ValueError(
                f'{path} is not a layout ({error}); write {{"wrist": null, "thumb": "wrist", ...}}'
            ) from error

    @property
    def roots(self) -> list[int]:
        """For each joint, the root of its tree."""
        roots = list(self.parents)
        for _ in range(len(roots).bit_length()):
            roots = [roots[root] for root in roots]
        return roots

    @property
    def root(self) -> int:
        return min(self.roots)

    @property
    def twins(self) -> list[int]:
        return other_side(self.joints)

    def joined(self) -> Layout:
        """All people as one skeleton, with a tree for each."""
        if self.people == 1:
            return self
        people, count = range(self.people), len(self.joints)
        return replace(
            self,
            joints=tuple(f"{joint}_of_{person + 1}" for person in people for joint in self.joints),
            parents=tuple(parent + person * count for person in people for parent in self.parents),
            people=1,
        )
