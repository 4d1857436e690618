"""Another build, viewpoint and light for a clip of pictures. All its frames change alike."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Shaped, UInt8

from gesture_jax.transforms.spatial import Box


def _centred(size: int) -> np.ndarray:
    """The middles of `size` pixels, from -0.5 to 0.5."""
    return (np.arange(size, dtype=np.float32) + 0.5) / size - 0.5


def distorted_crop(
    frames: Sequence[np.ndarray],
    box: Box,
    size: int,
    interpolation: int,
    amount: float,
    rng: np.random.Generator,
) -> Shaped[np.ndarray, "time size size *channels"]:
    """`box` of each frame, stretched each way by up to `amount`, and sheared, shifted and bent by less."""
    stretch, shear, shift, bend, wave = (amount * rng.uniform(-1, 1, (5, 2, 1))).astype(np.float32)
    even = _centred(size)
    bent = even + bend / 3 * np.cos(np.pi * even) + wave / 6 * np.sin(2 * np.pi * even)
    down, across = bent * np.exp(stretch) + 0.4 * shift
    rows = box.top + box.height * (down[:, None] + shear[0] * across / 2 + 0.5) - 0.5
    columns = box.left + box.width * (across + shear[1] * down[:, None] + 0.5) - 0.5
    method = cv2.INTER_LINEAR if interpolation == cv2.INTER_LINEAR else cv2.INTER_NEAREST
    return np.array(
        [cv2.remap(frame, columns, rows, method, borderMode=cv2.BORDER_REPLICATE) for frame in frames]
    )


def shade(
    clip: UInt8[np.ndarray, "time size size channels"], amount: float, rng: np.random.Generator
) -> UInt8[np.ndarray, "time size size channels"]:
    """Changes the contrast and adds a slope: light on a picture, and lean and reach in depth. Zeros stay."""
    gain, level, down, across = (amount * rng.uniform(-1, 1, (4, clip.shape[-1]))).astype(np.float32)
    even = _centred(clip.shape[1])[:, None]
    slope = level / 2 + down * even[:, None] + across * even
    contrast = np.broadcast_to(np.exp(gain), slope.shape).copy()  # NumPy is slow to broadcast few channels
    return (clip * contrast + 128 * (1 - contrast + slope)).clip(1, 255).astype(np.uint8) * (clip > 0)
