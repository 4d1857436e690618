"""The interface between a clip's raw inputs and its modalities."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from gesture_jax.formats.encoding import Codec
from gesture_jax.modalities.source import Inputs, Source

__all__ = ["Inputs", "Producer", "Source"]  # all that a builder or a new producer imports


@dataclasses.dataclass(frozen=True)
class Producer(ABC):
    """Makes one or more modalities from one input. Its fields are its settings."""

    needs: ClassVar[str]
    codecs: ClassVar[Mapping[str, Codec]]  # for each modality that it makes
    revision: ClassVar[int] = 1  # goes up when the same settings give other values

    @property
    def uses_jax(self) -> bool:
        """Whether `compute` must run in the process that owns the accelerators."""
        return False

    @property
    def settings(self) -> dict[str, Any]:
        """The fields that decide the values. Those that only say where files are have `compare=False`."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.compare}

    @abstractmethod
    def load(self, inputs: Inputs) -> Any:
        """Reads what `compute` needs."""

    @abstractmethod
    def compute(self, loaded: Any) -> Mapping[str, np.ndarray]:
        """Each modality's frames, time first."""

    def encode(self, loaded: Any) -> dict[str, list[bytes]]:
        """Each modality as it is stored. Prediction decodes these too, and so sees what training saw."""
        return {
            name: [self.codecs[name].encode(frame) for frame in frames]
            for name, frames in self.compute(loaded).items()
        }

    def tracked(self, encoded: Mapping[str, Sequence[bytes]]) -> float | None:
        """The share of a clip's frames that show the performer, or None if this producer follows nobody."""
        return None
