"""Pictures as clouds of points: the pixels that move, and a few of the others.

Who performs shows mostly in what stands still. A cloud leaves most of that out, and takes the same
changes of viewpoint and reach as a skeleton.
"""

from functools import reduce

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

Pictures = UInt8[np.ndarray, "time size size channels"]
Points = Float[np.ndarray, "*clips time points values"]  # x, y, the channels, and 1 if it moves

STILL_STEP = 7  # one still pixel in this many rows and columns can be drawn
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def _median(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def _resting(pictures: Pictures) -> UInt8[np.ndarray, "size size channels"]:
    """About the median over time: of three medians of three frames."""
    nine = pictures[np.linspace(0, len(pictures) - 1, 9).astype(int)]
    return _median(*_median(nine[:3], nine[3:6], nine[6:]))


def _in_any_channel(flags: Bool[np.ndarray, "*any channels"]) -> Bool[np.ndarray, "*any"]:
    """OpenCV splits the channels many times as fast as NumPy's `any` steps through them."""
    planes = cv2.split(flags.view(np.uint8).reshape(-1, *flags.shape[-2:]))
    return reduce(np.bitwise_or, planes).view(bool).reshape(flags.shape[:-1])


def _present(pictures: np.ndarray, contrast: int) -> np.ndarray:
    """Nearly black pixels are a removed background, or depth that is far away or has no reading."""
    return _in_any_channel(pictures > contrast)


def moving(pictures: Pictures, contrast: int) -> Bool[np.ndarray, "time size size"]:
    """The pixels that differ by over `contrast` from all that usually lies within a pixel of them."""
    rest = _resting(pictures)
    high = cv2.dilate(rest, _NEIGHBOURS).reshape(rest.shape)
    low = cv2.erode(np.where(_present(rest, contrast)[..., None], rest, 255), _NEIGHBOURS).reshape(rest.shape)
    high, low = np.minimum(high, 255 - contrast) + contrast, np.maximum(low, contrast) - contrast
    return _in_any_channel((pictures > high) | (pictures < low))


def draw_points(pictures: Pictures, count: int, contrast: int, rng: np.random.Generator) -> Points:
    """`count` points of each frame, with values within -1..1."""
    frames, size, _, channels = pictures.shape
    present, still = _present(pictures, contrast), np.zeros((size, size), bool)
    moves = moving(pictures, contrast) & present
    still[rng.integers(STILL_STEP) :: STILL_STEP, rng.integers(STILL_STEP) :: STILL_STEP] = True
    wanted = (moves | still & present).reshape(frames, -1)
    wanted[:, 0] |= ~wanted.any(axis=1)  # an empty frame gives its corner
    pixels = np.flatnonzero(wanted)
    bounds = np.searchsorted(pixels, np.arange(frames + 1)[:, None] * size**2)
    evenly = (np.arange(count) + rng.random((frames, count))) / count
    drawn = pixels[bounds[:-1] + (evenly * np.diff(bounds, axis=0)).astype(int)]
    points = np.empty((frames, count, channels + 3), np.float32)
    points[..., 1], points[..., 0] = np.divmod(drawn % size**2, size)
    points[..., :2] = (points[..., :2] + 0.5) * (2 / size) - 1
    points[..., 2:-1] = pictures.reshape(-1, channels).take(drawn, axis=0) / np.float32(128) - 1
    points[..., -1] = moves.take(drawn)
    return points


def vary(points: Points, stretch: float, reach: float, rng: np.random.Generator) -> Points:
    """Another viewpoint, build and light by `stretch`, and movements larger or elsewhere by `reach`."""
    flat = points.reshape(-1, points.shape[-1])
    values, moves = flat[:, :-1], flat[:, -1:]
    axes = values.shape[1]
    noise = rng.uniform(-1, 1, (axes + 5, axes)).astype(np.float32)
    (scale, shift, gain, common, offset), shear = noise[:5], noise[5:] * (1 - np.eye(axes, dtype=np.float32))
    centre = moves.T @ values / (moves.sum() + 1)
    gain = np.expm1(reach * (gain + common[0]))
    values = values + moves * (values * gain + (0.4 * reach * offset - centre * gain))
    matrix = np.diag(np.exp(stretch * scale)) + 0.6 * stretch * shear
    return np.hstack([values @ matrix + 0.6 * stretch * shift, moves]).reshape(points.shape)
