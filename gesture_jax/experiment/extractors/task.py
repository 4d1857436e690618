"""What differs between the three extractors' experiments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import numpy as np

from gesture_jax.data.dataset import Dataset
from gesture_jax.modalities.learned.files import Model
from gesture_jax.modalities.learned.networks import Design, Trained
from gesture_jax.training.loop import Variables
from gesture_jax.training.step import Batch, Metrics
from gesture_jax.transforms.modality import Picture

Example = dict[str, np.ndarray]
Draw = Callable[[str, np.random.Generator], Example]  # from a clip's id

SHOWN = 8  # clips in the report


class Assessment(NamedTuple):
    figures: dict[str, Any]  # the headline first
    baseline: dict[str, Any]  # its `method`, and the same figures
    pictures: dict[str, Picture]  # by clip: the labels, beside what the network says


@dataclass(frozen=True, kw_only=True)
class ExtractorTask(ABC):
    """Its fields are settings. It makes a network's examples, and scores the trained network."""

    modalities: ClassVar[tuple[str, ...]]

    model: Model
    network: str
    size: int  # as `Design.size`

    def __post_init__(self) -> None:
        self.design  # noqa: B018 (it checks the fields)

    @property
    def design(self) -> Design:
        return Design(model=self.model, network=self.network, size=self.size)

    def module(self, dtype: str) -> nn.Module:
        return self.design.module(dtype)

    def start(self, variables: Variables) -> Variables:
        """What training starts from, given random `variables`."""
        return variables

    def trained(self, variables: Variables, dataset: Dataset, train: Sequence[str]) -> Trained:
        return Trained(self.design, variables)

    @property
    @abstractmethod
    def objective(self) -> Callable[[Any, Batch], Metrics]: ...

    @abstractmethod
    def examples(self, dataset: Dataset) -> Draw: ...

    @abstractmethod
    def score(
        self, network: Trained, dataset: Dataset, train: Sequence[str], test: Sequence[str]
    ) -> Assessment:
        """The baseline sees the `train` clips."""


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced numbers below `count`."""
    most = min(count, most)
    return ((np.arange(most) + 0.5) * count / most).astype(int)


def shown(clips: Sequence[str]) -> set[str]:
    return {clips[index] for index in spread(len(clips), SHOWN)}
