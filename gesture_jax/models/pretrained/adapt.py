"""Fits trained weights to another input.

Each change keeps the response to an input that is constant along that axis: a grey picture, or a still video.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from einops import einsum, rearrange, repeat

if TYPE_CHECKING:
    from jaxtyping import Float

C3D_CHANNELS, C3D_SIDE = 512, 4  # of the volume that enters fc6, for a crop of 112


def adapt_channels(
    kernel: Float[np.ndarray, "*window c o"], channels: int
) -> Float[np.ndarray, "*window channels o"]:
    """Gives each new input channel an equal share of the kernel's sum over the old ones."""
    if kernel.shape[-2] == channels:
        return kernel
    return repeat(kernel.sum(axis=-2) / channels, "... o -> ... c o", c=channels)


def inflate(kernel: Float[np.ndarray, "h w i o"], frames: int) -> Float[np.ndarray, "frames h w i o"]:
    return repeat(kernel / frames, "h w i o -> t h w i o", t=frames)


def adapt_fc6(kernel: Float[np.ndarray, "old o"], rows: int) -> Float[np.ndarray, "rows o"]:
    """Reorders C3D's fc6 from channels first to channels last, and spreads it over a clip of another length.

    Sizes that no clip length explains are left for the caller's shape check.
    """
    per_step = C3D_CHANNELS * C3D_SIDE**2
    if len(kernel) % per_step or rows % per_step:
        return kernel
    kernel = rearrange(kernel, "(c t hw) o -> t (hw c) o", c=C3D_CHANNELS, hw=C3D_SIDE**2)
    steps = rows // per_step
    if len(kernel) != steps:
        kernel = repeat(kernel.sum(axis=0) / steps, "n o -> t n o", t=steps)
    return rearrange(kernel, "t n o -> (t n) o")


def resize_positions(positions: Float[np.ndarray, "old c"], tokens: int) -> Float[np.ndarray, "tokens c"]:
    """Fits a transformer's position embeddings to another square of patches. The class token's is first."""
    old, new = math.isqrt(len(positions) - 1), math.isqrt(tokens - 1)
    weights, grid = _bicubic(old, new), rearrange(positions[1:], "(h w) c -> h w c", h=old)
    grid = einsum(weights, einsum(weights, grid, "x w, h w c -> h x c"), "y h, h x c -> y x c")
    return np.concatenate([positions[:1], rearrange(grid, "y x c -> (y x) c")], dtype=positions.dtype)


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """Keys' cubic kernel with PyTorch's a = -0.75. `jax.image.resize` has -0.5, and gives other features."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(centres - taps)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    return einsum(weights, np.eye(old)[taps.clip(0, old - 1)], "new tap, new tap old -> new old")
