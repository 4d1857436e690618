"""Winograd's F(4x4, 3x3) (Lavin and Gray, 2016): a 4 x 4 tile of outputs from 36 products, not 144.

It is linear in both arguments, so the gradients save as much. It needs float32, and is good to about 1e-5.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jax import lax

from gesture_jax.models.convolution import Sizes, unfold

if TYPE_CHECKING:
    from jaxtyping import Array, Float

TILE = 4
_POINTS = np.array([0, 1, -1, 2, -2], float)


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


# Correlation is the transpose of multiplying polynomials by evaluation and interpolation, along both axes.
_INPUT, _KERNEL, _OUTPUT = (
    np.kron(along, along).astype(np.float32)
    for along in (np.linalg.inv(_evaluation(TILE + 2)).T, _evaluation(3), _evaluation(TILE).T)
)


def pays(x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> bool:
    """Whether it applies, with enough channels and pixels to outweigh the transforms, in tiles half full."""
    if kernel.shape[-4:-2] != (3, 3) or max(strides) > 1 or x.dtype != jnp.float32:
        return False
    outputs = np.array(x.shape[-3:-1]) + 2 * np.array(padding[-2:]) - 2
    enough = 9 * 48 * kernel.shape[-1] <= kernel.size <= 8 * x.size
    return enough and 2 * outputs.prod() >= (outputs + -outputs % TILE).prod()


def winograd_conv(
    x: Float[Array, "b *space c"], kernel: Float[Array, "*window c o"], padding: Sizes
) -> Float[Array, "b *out o"]:
    """A dense convolution of stride 1 whose window is 3 x 3 in the picture, and any length in time."""
    if len(padding) == 2:
        return winograd_conv(x[:, None], kernel[None], (0, *padding))[:, 0]
    height, width = (size + 2 * pad - 2 for size, pad in zip(x.shape[2:4], padding[1:], strict=True))
    margins = [(pad, pad + -size % TILE) for size, pad in zip((height, width), padding[1:], strict=True)]
    tiles = jnp.pad(rearrange(x, "b t h w c -> t b h w c"), [(0, 0), (0, 0), *margins, (0, 0)])
    for axis in (-2, -3):
        span = tiles.shape[axis] - TILE - 1
        tiles = jnp.stack([lax.slice_in_dim(tiles, at, at + span, TILE, axis) for at in range(TILE + 2)])
        tiles = tiles.reshape(-1, *tiles.shape[2:]) if axis == -3 else tiles
    _, frames, batch, rows, columns, channels = tiles.shape
    tiles = jnp.matmul(_INPUT, tiles.reshape(36, -1)).reshape(36, frames, -1, channels)
    tiles = unfold(tiles, 0, len(kernel), 1, padding[0]).reshape(36, -1, len(kernel) * channels)
    weights = (_KERNEL @ rearrange(kernel, "t h w i o -> (h w) (t i o)")).reshape(36, -1, kernel.shape[-1])
    y = jnp.matmul(_OUTPUT, (tiles @ weights).reshape(36, -1))
    sizes = {"i": TILE, "b": batch, "h": rows, "w": columns, "o": kernel.shape[-1]}
    return rearrange(y, "(i j) (t b h w o) -> b t (h i) (w j) o", **sizes)[:, :, :height, :width]
