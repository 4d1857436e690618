"""Modalities whose frames are pictures: how they are resized, mirrored and given to a network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np
from jaxtyping import UInt8

from gesture_jax.formats import encoding
from gesture_jax.formats.encoding import Codec
from gesture_jax.formats.video import Video
from gesture_jax.transforms import temporal
from gesture_jax.transforms.modality import OUTLINE_FRAMES, Frames, Modality
from gesture_jax.transforms.spatial import Box, crop

Levels = UInt8[np.ndarray, "time height width channels"]

DEPTH_REACH_MM = 400  # depth this far in front of and behind the body fills the 8 bits
_OUTLINE_SIDE = 12


def as_one_picture(change: Callable[[np.ndarray], np.ndarray], frames: np.ndarray) -> np.ndarray:
    """Changes all frames in one call, as a picture with one above the other."""
    changed = change(frames.reshape(-1, *frames.shape[2:]))
    return changed.reshape(*frames.shape[:2], *changed.shape[1:])


def as_channels(frames: np.ndarray, stack: int) -> np.ndarray:
    """Makes one picture of each `stack` frames: (count stack) h w c -> count h w (stack c)."""
    if stack == 1:
        return frames
    _, height, width, channels = frames.shape
    groups = frames.reshape(-1, stack, height * width, channels)
    pictures = np.empty((len(groups), height * width, stack, channels), frames.dtype)
    for group, out in zip(groups, pictures, strict=True):
        cv2.transpose(group, out)
    return pictures.reshape(-1, height, width, stack * channels)


@dataclass(frozen=True)
class Pixels(Modality):
    """RGB pictures. Subclasses hold other values."""

    clarity = 4
    channels: ClassVar[int] = 3  # that a network gets
    interpolation: ClassVar[int] = cv2.INTER_LINEAR
    contrast: ClassVar[int] = 15  # levels; a pixel that changes by more has moved
    shows_identity: ClassVar[bool] = False  # its values tell more of the performer than of the gesture

    @property
    def codec(self) -> Codec:
        return encoding.COLOUR

    def mirror(self, frames: np.ndarray) -> np.ndarray:
        return as_one_picture(lambda picture: cv2.flip(picture, 1), frames)

    def levels(self, frames: np.ndarray, depth_mm: int = DEPTH_REACH_MM) -> Levels:
        """The frames as a network gets them. Distances fill the 8 bits within `depth_mm` of the body."""
        return frames

    def draw(self, frames: np.ndarray, height: int) -> Video:
        box = Box(0, 0, *frames.shape[1:3])
        size = height, max(1, round(height * box.width / box.height))
        return self.colours(self.levels(crop(frames, box, size, self.interpolation)))

    def describe(self, depth_mm: int = DEPTH_REACH_MM) -> dict[str, Any]:
        return {}

    def colours(self, levels: Levels) -> Video:
        return np.repeat(levels, 3 // self.channels, axis=-1)

    def outline(self, frames: Frames, mirror: bool) -> np.ndarray:
        """Where and when the picture differs from its usual look."""
        picked = frames[temporal.nearest(len(frames), OUTLINE_FRAMES)]
        levels = self.levels(self.mirror(picked) if mirror else picked)
        change = np.abs(levels - np.median(levels, axis=0)).max(axis=-1).astype(np.float32)
        coarse = crop(change, Box(0, 0, *change.shape[1:]), (_OUTLINE_SIDE,) * 2, cv2.INTER_AREA).ravel()
        return np.sqrt(coarse / max(coarse.sum(), 1e-6))


@dataclass(frozen=True)
class GreyPixels(Pixels):
    clarity = 1
    channels = 1

    @property
    def codec(self) -> Codec:
        return encoding.GREY

    def levels(self, frames: np.ndarray, depth_mm: int = DEPTH_REACH_MM) -> Levels:
        return frames[..., None]
