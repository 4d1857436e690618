"""Optical flow between consecutive frames, as 8 bits."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from gesture_jax.errors import ClipError
from gesture_jax.formats import encoding
from gesture_jax.formats.video import Video
from gesture_jax.modalities.rgb import FromVideo

BOUND = 20  # pixels; -BOUND..BOUND maps linearly to 0..255
MIN_SIDE = 32  # DIS needs room for its patches


def dis(frames: UInt8[np.ndarray, "time height width"]) -> Float[np.ndarray, "time-1 height width 2"]:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return np.array([estimator.calc(first, second, None) for first, second in pairwise(frames)])  # type: ignore[call-overload]


def quantise(flow: np.ndarray) -> np.ndarray:
    return np.rint((np.clip(flow, -BOUND, BOUND) + BOUND) * (255 / (2 * BOUND))).astype(np.uint8)


@dataclass(frozen=True)
class Flow(FromVideo):
    codecs: ClassVar = {"flow": encoding.PLANES}

    method: Literal["dis", "tvl1"] = "dis"

    @property
    def uses_jax(self) -> bool:
        return self.method == "tvl1"

    def compute(self, loaded: Video) -> dict[str, np.ndarray]:
        if min(loaded.shape[1:3]) < MIN_SIDE:
            raise ClipError(f"optical flow needs frames of at least {MIN_SIDE} pixels a side")
        grey = np.array([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in loaded])
        if len(grey) == 1:  # a single frame does not move
            return {"flow": quantise(np.zeros((*grey.shape, 2)))}
        if self.method == "dis":
            return {"flow": quantise(dis(grey))}
        from gesture_jax.modalities.tvl1 import tvl1  # the worker processes do without JAX

        return {"flow": quantise(tvl1(grey))}
