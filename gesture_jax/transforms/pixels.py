"""What each picture modality's pixels mean: how to resize them, mirror them and show them to a network."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from gesture_jax.transforms.body import PALETTE, PARTS, other_side

DEPTH_REACH_MM = 400  # depth this far in front of and behind the body fills the 8 bits

# Tables for all 256 labels. OpenCV looks up, flips and interleaves several times as fast as NumPy.
_OTHER_PART = np.pad(np.array(other_side(PARTS), np.uint8), (0, 256 - len(PARTS)))
_PART_COLOURS = np.pad(PALETTE, ((0, 256 - len(PARTS)), (0, 0)))[:, None]


def _as_one_picture(change: Callable[[np.ndarray], np.ndarray], frames: np.ndarray) -> np.ndarray:
    """Changes all frames in one call, as a picture with one above the other."""
    changed = change(frames.reshape(-1, *frames.shape[2:]))
    return changed.reshape(*frames.shape[:2], *changed.shape[1:])


def _swap_parts(labels: np.ndarray) -> np.ndarray:
    return _as_one_picture(lambda picture: cv2.LUT(picture, _OTHER_PART), labels)


def _colour_parts(labels: np.ndarray) -> np.ndarray:
    return _as_one_picture(lambda picture: cv2.applyColorMap(picture, _PART_COLOURS), labels)


def _negate_x(flow: np.ndarray) -> np.ndarray:
    return (flow.view("<u2") ^ 255).view(np.uint8)  # 255 - x, and 127.5 stands for no motion


def relative_depth(depth: np.ndarray, reach_mm: int = DEPTH_REACH_MM) -> np.ndarray:
    """Millimetres as 8 bits: 128 at the body, brighter nearer, 0 without a reading. 8-bit depth stays."""
    if depth.dtype == np.uint8:
        return depth[..., None]
    width = depth.shape[2]
    middle = np.ascontiguousarray(depth[::2, ::2, width // 3 : width - width // 3 : 2]).ravel()
    # The nearest quarter of the middle is still the body when a wall shows behind it.
    rank = middle.size - (readings := np.count_nonzero(middle)) + readings // 4
    body = int(np.partition(middle, rank)[rank]) if readings else 0
    gain = 127 / reach_mm
    offset = 127.5 + (body + 0.5 / 127) * gain  # such that OpenCV's rounding goes down

    def levels(picture: np.ndarray) -> np.ndarray:
        shown = cv2.addWeighted(picture, -gain, picture, 0, offset, dtype=cv2.CV_8U)
        return (shown | (shown == 0).view(np.uint8)) * (picture > 0).view(np.uint8)

    return _as_one_picture(levels, depth)[..., None]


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
class Pixels:
    channels: int
    interpolation: int = cv2.INTER_LINEAR
    swap_sides: Callable[[np.ndarray], np.ndarray] = np.asarray
    present: Callable[[np.ndarray], np.ndarray] = np.asarray  # to uint8 (time, height, width, channels)

    def mirror(self, frames: np.ndarray) -> np.ndarray:
        return self.swap_sides(_as_one_picture(lambda picture: cv2.flip(picture, 1), frames))


PIXELS = {
    "rgb": Pixels(3),
    "person": Pixels(3),
    "flow": Pixels(2, swap_sides=_negate_x),
    "saliency": Pixels(1, present=lambda frames: frames[..., None]),
    "depth": Pixels(1, cv2.INTER_NEAREST_EXACT, present=relative_depth),
    "parts": Pixels(3, cv2.INTER_NEAREST_EXACT, _swap_parts, _colour_parts),
}
