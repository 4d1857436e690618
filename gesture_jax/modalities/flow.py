"""Optical flow between consecutive frames, as 8 bits."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from gesture_jax.errors import ClipError
from gesture_jax.formats import encoding
from gesture_jax.formats.encoding import Codec
from gesture_jax.formats.video import Video
from gesture_jax.modalities.rgb import FromVideo
from gesture_jax.transforms.pixels import Levels, Pixels

BOUND = 20  # pixels; -BOUND..BOUND maps linearly to 0..255
MIN_SIDE = 32  # DIS needs room for its patches


def dis(frames: UInt8[np.ndarray, "time height width"]) -> Float[np.ndarray, "time-1 height width 2"]:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return np.array([estimator.calc(first, second, None) for first, second in pairwise(frames)])  # type: ignore[call-overload]


def quantise(flow: np.ndarray) -> np.ndarray:
    return np.rint((np.clip(flow, -BOUND, BOUND) + BOUND) * (255 / (2 * BOUND))).astype(np.uint8)


@dataclass(frozen=True)
class FlowPixels(Pixels):
    clarity = 1
    channels = 2
    contrast = 3  # half a pixel

    @property
    def codec(self) -> Codec:
        return encoding.PLANES

    def mirror(self, frames: np.ndarray) -> np.ndarray:
        return (super().mirror(frames).view("<u2") ^ 255).view(np.uint8)  # 255 - x, as 127.5 is no motion

    def colours(self, levels: Levels) -> Video:
        """Hue shows the direction and brightness the speed."""
        motion = (levels - 127.5) @ [1, 1j]
        hue, brightness = np.angle(motion, deg=True) % 360 / 2, np.abs(motion) / max(np.abs(motion).max(), 8)
        hsv = np.stack([hue, np.full(motion.shape, 255), 255 * brightness], -1)
        return np.array([cv2.cvtColor(frame, cv2.COLOR_HSV2RGB) for frame in hsv.astype(np.uint8)])


@dataclass(frozen=True)
class Flow(FromVideo):
    name = "flow"
    modalities: ClassVar = {"flow": FlowPixels()}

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
