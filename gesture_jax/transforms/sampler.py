"""A sampling bound to one stream's content and to the way its classes mirror."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gesture_jax.transforms.sampling import Frames, Sampling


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

    def example(self, frames: Frames, label: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        twin = self.twins[label] if rng.random() < 0.5 else None
        return {
            "input": self.sampling.example(frames, self.content, twin is not None, rng),
            "label": np.array(label if twin is None else twin, np.int32),
        }

    def views(self, frames: Frames) -> np.ndarray:
        """All test views. If `votes_mirrored`, the second half are mirror images."""
        sides = (False, True) if self.votes_mirrored else (False,)
        return np.concatenate([self.sampling.views(frames, self.content, mirror) for mirror in sides])
