"""Which part of the picture a network sees."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Shaped

from gesture_jax.formats.video import shrunk


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int


@lru_cache
def _shapes(short_side: int, scales: tuple[float, ...]) -> list[tuple[int, int]]:
    sides = [max(1, round(scale * short_side)) for scale in scales]
    return [(h, w) for i, h in enumerate(sides) for j, w in enumerate(sides) if abs(i - j) <= 1]


def random_box(height: int, width: int, scales: Sequence[float], rng: np.random.Generator) -> Box:
    """A box anywhere in the frame, whose sides are equal or neighbouring `scales` of the short side."""
    shapes = _shapes(min(height, width), tuple(scales))
    h, w = shapes[rng.integers(len(shapes))]
    return Box(int(rng.integers(height - h + 1)), int(rng.integers(width - w + 1)), h, w)


def fixed_boxes(height: int, width: int, scale: float) -> list[Box]:
    """Squares at the centre and in the four corners."""
    side = max(1, round(scale * min(height, width)))
    low, right = height - side, width - side
    corners = [(low // 2, right // 2), (0, 0), (0, right), (low, 0), (low, right)]
    return [Box(top, left, side, side) for top, left in corners]


def box_around(mask: Bool[np.ndarray, "height width"], margin: float, aspect: float = 1.0) -> Box | None:
    """A box around all but stray pixels of `mask`, or None if that is empty or nearly the whole frame.

    Its short side is at least `aspect` of its long one, and it may reach beyond the frame.
    """
    if not 0 < mask.mean() < 0.8:
        return None
    low, high = np.quantile(np.argwhere(mask), [0.002, 0.998], axis=0)
    sides = np.maximum((high - low + 1) * (1 + 2 * margin), min(mask.shape) / 4)
    sides = np.rint(np.maximum(sides, aspect * sides.max()))
    return Box(*np.rint([*(low + high + 1 - sides) / 2, *sides]).astype(int).tolist())


def crop(
    frames: Shaped[np.ndarray, "time height width *channels"] | Sequence[np.ndarray],
    box: Box,
    size: tuple[int, int],
    interpolation: int = cv2.INTER_LINEAR,
) -> Shaped[np.ndarray, "time new_height new_width *channels"]:
    """`box` of each frame, resized to `size` (height, width). What lies beyond the frame is zero."""
    height, width, *channels = frames[0].shape
    bottom, right = box.top + box.height, box.left + box.width
    inside = slice(max(box.top, 0), bottom), slice(max(box.left, 0), right)
    beyond = [max(excess, 0) for excess in (-box.top, bottom - height, -box.left, right - width)]
    crops = np.empty((len(frames), *size, *channels), frames[0].dtype)
    for frame, out in zip(frames, crops, strict=True):
        part = frame[inside]
        if any(beyond):
            part = cv2.copyMakeBorder(part, *beyond, cv2.BORDER_CONSTANT)  # type: ignore[call-overload]
        cv2.resize(part, size[::-1], out, 0, 0, interpolation)
    return crops


def zoom(frames: np.ndarray, box: Box | None, size: int, interpolation: int) -> np.ndarray:
    """`box` of each frame, stretched to a square; without one, the whole frame. It shrinks to fit `size`."""
    if box is None:
        _, height, width, *_ = frames.shape
        return crop(frames, Box(0, 0, height, width), shrunk(height, width, size), interpolation)
    side = min(size, max(box.height, box.width))
    return crop(frames, box, (side, side), interpolation)
