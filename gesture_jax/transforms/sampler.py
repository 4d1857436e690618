"""A sampling bound to one stream's content and to the way its classes mirror."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gesture_jax.transforms.sampling import Frames, Sampling

Draft = tuple[Any, int]  # a sampling's draft, and the label


def mirror_classes(classes: Sequence[str], mirrored: Mapping[str, str] | None) -> tuple[int | None, ...]:
    """The class that each one turns into in a mirror, or None where that is unknown or absent.

    `mirrored` names the classes that change; without it, nothing is known about any of them.
    """
    index = {name: number for number, name in enumerate(classes)}
    return tuple(None if mirrored is None else index.get(mirrored.get(name, name)) for name in classes)


@dataclass(frozen=True)
class Sampler:
    sampling: Sampling
    content: str
    twins: tuple[int | None, ...]  # from `mirror_classes`

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sampling.shape(self.content)

    @property
    def votes_mirrored(self) -> bool:
        """A mirrored view can vote only if each of its scores can be handed to a class."""
        return None not in self.twins

    @property
    def views_shape(self) -> tuple[int, ...]:
        count, *shape = self.sampling.views_shape(self.content)
        return count * (1 + self.votes_mirrored), *shape

    def draft(self, frames: Frames, label: int, rng: np.random.Generator) -> Draft:
        twin = self.twins[label] if rng.random() < 0.5 else None
        return self.sampling.draft(
            frames, self.content, twin is not None, rng
        ), label if twin is None else twin

    def batch(self, drafts: Sequence[Draft]) -> dict[str, np.ndarray]:
        """Each row depends on its own draft alone."""
        inputs, labels = zip(*drafts, strict=True)
        return {"input": self.sampling.finish(inputs, self.content), "label": np.array(labels, np.int32)}

    def example(self, frames: Frames, label: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {name: rows[0, ...] for name, rows in self.batch([self.draft(frames, label, rng)]).items()}

    def views(self, frames: Frames) -> np.ndarray:
        """All test views. If `votes_mirrored`, the second half are mirror images."""
        sides = (False, True) if self.votes_mirrored else (False,)
        return np.concatenate([self.sampling.views(frames, self.content, mirror) for mirror in sides])
