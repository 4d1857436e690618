"""A modality says what a clip's frames hold, so that no other code has to ask which kind it has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from gesture_jax.formats import encoding
from gesture_jax.formats.encoding import Codec
from gesture_jax.formats.video import Video
from gesture_jax.transforms import temporal

Picture = UInt8[np.ndarray, "height width 3"]

OUTLINE_FRAMES = 8


class Frames(Protocol):
    """A clip of one modality, which may be decoded only as it is read."""

    def __len__(self) -> int: ...
    def __getitem__(self, indices: int | slice | np.ndarray, /) -> np.ndarray: ...


class Modality(ABC):
    """Subclasses are frozen dataclasses, since compiled programs are looked up by them."""

    clarity: ClassVar[int] = 0  # a report shows clips in the modality that is clearest to the eye

    @property
    @abstractmethod
    def codec(self) -> Codec:
        """How one frame is stored."""

    @abstractmethod
    def mirror(self, frames: np.ndarray) -> np.ndarray:
        """The frames that a mirror image of the recording would give."""

    @abstractmethod
    def draw(self, frames: np.ndarray, height: int) -> Video:
        """The frames as RGB pictures."""

    @abstractmethod
    def outline(self, frames: Frames, mirror: bool) -> Float[np.ndarray, " values"]:
        """A short vector of fixed length, which is alike for clips that are alike."""

    @property
    def network_options(self) -> dict[str, Any]:
        """What a network may learn about its input, by having a field of the same name."""
        return {}

    def describe(self) -> dict[str, Any]:
        """What a program without this package must know to make the frames, as JSON."""
        return {}


@dataclass(frozen=True)
class Features(Modality):
    """A vector for each frame."""

    width: int
    mirrored: tuple[int, ...] = ()  # where each value goes in a mirror image; by default, all stay

    @property
    def codec(self) -> Codec:
        return encoding.floats(self.width)

    def mirror(self, frames: np.ndarray) -> np.ndarray:
        return frames.take(self.mirrored, axis=-1) if self.mirrored else frames

    def read(self, frames: Frames, mirror: bool) -> Float[np.ndarray, "time width"]:
        vectors = frames[:].reshape(len(frames), self.width)
        return self.mirror(vectors) if mirror else vectors

    def draw(self, frames: np.ndarray, height: int) -> Video:
        """A stripe for each value."""
        levels = cv2.normalize(self.read(frames, False), np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        stripes = levels[:, temporal.nearest(self.width, height), None, None]
        return np.tile(stripes, (1, 1, height, 3))

    def outline(self, frames: Frames, mirror: bool) -> np.ndarray:
        return self.read(frames, mirror)[temporal.nearest(len(frames), OUTLINE_FRAMES)].ravel()
