"""What a sampling is, and a sampling bound to one stream's modality and to the way its classes mirror."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gesture_jax.transforms.modality import Frames, Modality

Draft = tuple[Any, int]  # a sampling's draft, and the label


class Sampling(ABC):
    """Makes a clip into network input: random examples for training, and fixed views for scoring.

    An example is made in two steps, so that NumPy can work on a whole batch at once.
    """

    reads: ClassVar[type[Modality]]
    dtype: ClassVar[Any] = np.float32
    whole_clip: ClassVar[bool] = True  # each view shows all of the clip, not a moment of it
    light: ClassVar[bool] = False  # scoring one clip is too little work to load the CPU's kernels for

    @abstractmethod
    def shape(self, content: Any) -> tuple[int, ...]:
        """Of one example."""

    def views_shape(self, content: Any) -> tuple[int, ...]:
        return 1, *self.shape(content)

    @abstractmethod
    def draft(self, frames: Frames, content: Any, mirror: bool, rng: np.random.Generator) -> Any:
        """Reads one clip, and draws its random numbers."""

    def finish(self, drafts: Sequence[Any], content: Any) -> np.ndarray:
        """A batch, of which each row depends on its own draft alone."""
        return np.stack(drafts)

    @abstractmethod
    def views(self, frames: Frames, content: Any, mirror: bool) -> np.ndarray:
        """The inputs whose scores are the clip's."""

    def describe(self, content: Any) -> dict[str, Any]:
        """What a program without this package must know to make the views, besides the fields."""
        return content.describe()


def mirror_classes(classes: Sequence[str], mirrored: Mapping[str, str] | None) -> tuple[int | None, ...]:
    """The class that each one turns into in a mirror, or None where that is unknown or absent.

    `mirrored` names the classes that change; without it, nothing is known about any of them.
    """
    index = {name: number for number, name in enumerate(classes)}
    return tuple(None if mirrored is None else index.get(mirrored.get(name, name)) for name in classes)


@dataclass(frozen=True)
class Sampler:
    sampling: Sampling
    content: Modality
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
        inputs, labels = zip(*drafts, strict=True)
        return {"input": self.sampling.finish(inputs, self.content), "label": np.array(labels, np.int32)}

    def example(self, frames: Frames, label: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {name: rows[0, ...] for name, rows in self.batch([self.draft(frames, label, rng)]).items()}

    def views(self, frames: Frames, mirrored: bool = False) -> np.ndarray:
        """All test views. If `votes_mirrored`, the second half are mirror images.

        A clip that is `mirrored` already is turned back first.
        """
        sides = (mirrored, not mirrored) if self.votes_mirrored else (mirrored,)
        return np.concatenate([self.sampling.views(frames, self.content, mirror) for mirror in sides])
