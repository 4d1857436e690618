"""A depth sensor's frames, cropped to the person where the sensor has removed the background."""

from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats import encoding
from gesture_jax.formats.encoding import Codec
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.runtime.limits import Count
from gesture_jax.transforms.pixels import DEPTH_REACH_MM, Levels, Pixels, as_one_picture
from gesture_jax.transforms.spatial import box_around, zoom


@dataclass(frozen=True)
class DepthPixels(Pixels):
    """Millimetres, or 8-bit levels."""

    clarity = 3
    channels = 1
    interpolation = cv2.INTER_NEAREST_EXACT
    contrast = 9  # 70 mm in a cloud of points

    @property
    def codec(self) -> Codec:
        return encoding.LOSSLESS

    def levels(self, frames: np.ndarray, depth_mm: int = DEPTH_REACH_MM) -> Levels:
        """128 at the body, brighter nearer, 0 without a reading. 8-bit depth stays as it is."""
        if frames.dtype == np.uint8:
            return frames[..., None]
        width = frames.shape[2]
        middle = np.ascontiguousarray(frames[::2, ::2, width // 3 : width - width // 3 : 2]).ravel()
        # The nearest quarter of the middle is still the body when a wall shows behind it.
        rank = middle.size - (readings := np.count_nonzero(middle)) + readings // 4
        body = int(np.partition(middle, rank)[rank]) if readings else 0
        gain = 127 / depth_mm
        offset = 127.5 + (body + 0.5 / 127) * gain  # such that OpenCV's rounding goes down

        def relative(picture: np.ndarray) -> np.ndarray:
            shown = cv2.addWeighted(picture, -gain, picture, 0, offset, dtype=cv2.CV_8U)
            return (shown | (shown == 0).view(np.uint8)) * (picture > 0).view(np.uint8)

        return as_one_picture(relative, frames)[..., None]

    def describe(self, depth_mm: int = DEPTH_REACH_MM) -> dict[str, Any]:
        return {"reach_mm": depth_mm}


@dataclass(frozen=True)
class Depth(Producer):
    name = "depth"
    needs = "depth"
    modalities: ClassVar = {"depth": DepthPixels()}

    size: Count = 256  # the frames' short side, at most; shrinking picks readings and never blends them

    def load(self, inputs: Inputs) -> np.ndarray:
        depth = inputs["depth"].read()
        if depth.dtype != np.uint8:  # millimetres; what 16 bits cannot hold is no reading
            depth = np.where((depth > 0) & (depth < 2**16), depth, 0).astype(np.uint16, order="C")
        if not depth.any():
            raise ClipError("its depth frames hold no readings")
        return depth

    def compute(self, loaded: np.ndarray) -> dict[str, np.ndarray]:
        # A standing person fills little of a square, so the box may be narrow and is then stretched.
        box = box_around(loaded.max(axis=0) > 0, margin=0.06, aspect=0.5)
        return {"depth": zoom(loaded, box, self.size, cv2.INTER_NEAREST_EXACT)}
