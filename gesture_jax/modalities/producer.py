"""The interface between a clip's raw inputs and its modalities."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from gesture_jax.formats.encoding import Codec, EncodedFrames
from gesture_jax.modalities.source import Inputs, Source
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.modality import Modality

__all__ = ["Inputs", "Producer", "Source"]  # all that a builder or a new producer imports


@dataclasses.dataclass(frozen=True)
class Producer(ABC):
    """Makes one or more modalities from one input. Its fields are its settings, and all have defaults."""

    name: ClassVar[str]  # of its group of settings: config.modalities.NAME
    needs: ClassVar[str]  # video, depth or skeleton
    modalities: ClassVar[Mapping[str, Modality]]  # a property, where they depend on the settings
    revision: ClassVar[int] = 1  # goes up when the same settings give other values
    # The earlier revisions whose models still work, each with a sentence on what has changed since.
    close_revisions: ClassVar[Mapping[int, str]] = {}

    @property
    def codecs(self) -> Mapping[str, Codec]:
        return {name: modality.codec for name, modality in self.modalities.items()}

    @property
    def uses_jax(self) -> bool:
        """Whether `compute` must run in the process that owns the accelerators."""
        return False

    @property
    def settings(self) -> dict[str, Any]:
        """The fields that decide the values. Those that only say where files are have `compare=False`."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.compare}

    def fitted(self, clips: Sequence[Inputs]) -> Self:
        """With any settings that are left open filled in, from a look at a dataset's labelled clips."""
        return self

    def with_weights(self, folder: str) -> Self:
        """With the networks that it would fetch taken from `folder`, if it has a setting `weights`."""
        fetches = any(field.name == "weights" for field in dataclasses.fields(self))
        return dataclasses.replace(self, weights=folder) if fetches else self  # type: ignore[call-arg]

    def load(self, inputs: Inputs) -> Any:
        """Reads what `compute` needs."""
        return inputs[self.needs].read()

    @abstractmethod
    def compute(self, loaded: Any) -> Mapping[str, np.ndarray]:
        """Each modality's frames, time first."""

    def encode(self, loaded: Any) -> dict[str, list[bytes]]:
        """Each modality as it is stored. Prediction decodes these too, and so sees what training saw."""
        codecs = self.codecs
        return {name: list(map(codecs[name].encode, frames)) for name, frames in self.compute(loaded).items()}

    def check_new(self, frames: Mapping[str, Any]) -> None:  # noqa: B027
        """Raises ClipError if the modalities of a clip to label are unlike those that `fitted` saw."""

    def tracked(self, encoded: Mapping[str, Sequence[bytes]]) -> float | None:
        """The share of a clip's frames that show the performer, or None if this producer follows nobody."""
        shares = [
            1 - float(modality.empty(EncodedFrames(encoded[name], modality.codec)[:]).mean())
            for name, modality in self.modalities.items()
            if isinstance(modality, Keypoints)
        ]
        return max(shares, default=None)
