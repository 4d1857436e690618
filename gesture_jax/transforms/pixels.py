"""What each picture modality's pixels mean: how to resize them, mirror them and show them to a network."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from gesture_jax.transforms.body import PALETTE, PARTS, other_side

DEPTH_REACH_MM = 400  # depth this far in front of and behind the body fills the 8 bits

_OTHER_PART = np.array(other_side(PARTS), np.uint8)


def _negate_x(flow: np.ndarray) -> np.ndarray:
    return flow ^ np.array([255, 0], np.uint8)  # 255 - x, and 127.5 stands for no motion


def _relative_depth(depth: np.ndarray) -> np.ndarray:
    """Millimetres as 8 bits: 128 at the body, brighter nearer, 0 without a reading. 8-bit depth stays."""
    if depth.dtype == np.uint8:
        return depth[..., None]
    width = depth.shape[2]
    middle = depth[::2, ::2, width // 3 : width - width // 3 : 2]
    readings = middle[middle > 0]
    # The nearest quarter of the middle is still the body when a wall shows behind it.
    body = np.partition(readings, readings.size // 4)[readings.size // 4] if readings.size else 0
    levels = 128 + (np.float32(body) - depth) * np.float32(127 / DEPTH_REACH_MM)
    return (np.clip(levels, 1, 255).astype(np.uint8) * (depth > 0))[..., None]


@dataclass(frozen=True)
class Pixels:
    channels: int
    interpolation: int = cv2.INTER_LINEAR
    swap_sides: Callable[[np.ndarray], np.ndarray] = np.asarray
    present: Callable[[np.ndarray], np.ndarray] = np.asarray  # to uint8 (time, height, width, channels)

    def mirror(self, frames: np.ndarray) -> np.ndarray:
        return self.swap_sides(frames[:, :, ::-1])


PIXELS = {
    "rgb": Pixels(3),
    "person": Pixels(3),
    "flow": Pixels(2, swap_sides=_negate_x),
    "saliency": Pixels(1, present=lambda frames: frames[..., None]),
    "depth": Pixels(1, cv2.INTER_NEAREST_EXACT, present=_relative_depth),
    "parts": Pixels(
        3, cv2.INTER_NEAREST_EXACT, _OTHER_PART.take, present=lambda labels: PALETTE.take(labels, axis=0)
    ),
}
