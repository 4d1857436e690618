"""Colour frames, and the base of the modalities that are computed from them."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from gesture_jax.formats.video import Video
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.runtime.limits import Count
from gesture_jax.transforms.pixels import Pixels
from gesture_jax.transforms.spatial import box_around, zoom

_MOTION_LEVELS = 20  # a change of grey that codec noise and flicker do not reach


def crop_to_motion(video: Video, size: int) -> Video:
    """The square in which the clip moves, at most `size` wide. A clip without one keeps its whole frame."""
    grey = np.array([cv2.blur(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (5, 5)) for frame in video])
    return zoom(video, box_around(np.ptp(grey, axis=0) > _MOTION_LEVELS, margin=0.1), size, cv2.INTER_AREA)


@dataclass(frozen=True)
class FromVideo(Producer):
    needs = "video"

    size: Count = 256  # the frames' short side, at most
    crop_to_motion: bool = False

    def load(self, inputs: Inputs) -> Video:
        if self.crop_to_motion:
            return crop_to_motion(inputs["video"].read(3 * self.size), self.size)
        return inputs["video"].read(self.size)


@dataclass(frozen=True)
class Rgb(FromVideo):
    name = "rgb"
    modalities: ClassVar = {"rgb": Pixels()}

    def compute(self, loaded: Video) -> dict[str, np.ndarray]:
        return {"rgb": loaded}
