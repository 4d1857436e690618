"""Winograd's F(4x4, 3x3) (Lavin and Gray, 2016): a 4 x 4 tile of outputs from 36 products, not 144.

It is linear in both arguments, so the gradients save as much. It is good to about 1e-5.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gesture_jax.models.convolution import Sizes, both_sides
from gesture_jax.models.cpu.convolution import direct_conv
from gesture_jax.models.cpu.mixing import mix
from gesture_jax.models.cpu.patches import Sliding
from gesture_jax.models.cpu.vectors import LANES

if TYPE_CHECKING:
    from jaxtyping import Array, Float

TILE = 4
LEAST_PRODUCTS = 32  # at each point, for each channel that is transformed
_POINTS = np.array([0, 1, -1, 2, -2], float)


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


# Correlation is the transpose of multiplying polynomials by evaluation and interpolation, along both axes.
_INPUT, _KERNEL, _OUTPUT = (
    np.kron(along, along)
    for along in (np.linalg.inv(_evaluation(TILE + 2)).T, _evaluation(3), _evaluation(TILE).T)
)


def pays(x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> bool:
    """Whether it applies, with enough channels and pixels to outweigh the transforms, in tiles half full."""
    channels, outputs = x.shape[-1], kernel.shape[-1]
    if kernel.shape[-4:-2] != (3, 3) or max(strides) > 1 or channels % LANES or outputs % LANES:
        return False
    sides = np.array(x.shape[-3:-1]) + 2 * np.array(padding[-2:]) - 2
    enough = 9 * LEAST_PRODUCTS * (channels + outputs) <= kernel.size <= 8 * x.size
    return enough and 2 * sides.prod() >= (sides + -sides % TILE).prod()


def _points(frames: int, tiles: int, channels: int) -> Sliding:
    """An array with each tile's values at the 36 points."""
    return Sliding((frames, tiles, 36, channels), (1, 36), (1, 36), both_sides((0, 0)))


def winograd_conv(
    x: Float[Array, "b *space c"], kernel: Float[Array, "*window i o"], padding: Sizes
) -> Float[Array, "b *out o"]:
    """A convolution of stride 1 whose window is 3 x 3 in the picture, and any length in time."""
    if len(padding) == 2:
        return winograd_conv(x[:, None], kernel[None], (0, *padding))[:, 0]
    (batch, frames, *picture, channels), (taps, *_, inputs, outputs) = x.shape, kernel.shape
    sides = np.array(picture) + 2 * np.array(padding[1:]) - 2
    spare, tiles = -sides % TILE, int(np.prod(-(-sides // TILE)))

    margins = tuple((pad, pad + more) for pad, more in zip(padding[1:], spare, strict=True))
    pictures = Sliding((batch * frames, *picture, channels), (TILE + 2,) * 2, (TILE,) * 2, margins)
    x = mix(x.reshape(pictures.shape), _INPUT, pictures, _points(batch * frames, tiles, channels))
    windows = Sliding((taps, 9, inputs, outputs), (9, 1), (9, 1), both_sides((0, 0)))
    kernel = mix(kernel.reshape(windows.shape), _KERNEL, windows, _points(taps, inputs, outputs))

    # Each point is a group of one convolution along time.
    x, kernel = x.reshape(batch, frames, tiles, -1), kernel.reshape(taps, 1, inputs, -1)
    y = direct_conv(x, kernel, (1, 1), (padding[0], 0)).reshape(-1, tiles, 36, outputs)
    pictures = Sliding((len(y), *sides, outputs), (TILE,) * 2, (TILE,) * 2, tuple((0, n) for n in spare))
    return mix(y, _OUTPUT, _points(len(y), tiles, outputs), pictures).reshape(batch, -1, *sides, outputs)
