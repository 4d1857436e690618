"""A depth sensor's frames, cropped to the person where the sensor has removed the background."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats import encoding
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.runtime.limits import Count
from gesture_jax.transforms.spatial import box_around, zoom


@dataclass(frozen=True)
class Depth(Producer):
    needs = "depth"
    codecs: ClassVar = {"depth": encoding.LOSSLESS}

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
