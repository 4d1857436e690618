"""A convolution that is long in time, as one 2D convolution for each frequency of the clip.

Seven taps over 16 frames take 112 products of a frame's patches, and their ten frequencies take 40.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from einops import rearrange, repeat

from gesture_jax.models.convolution import Sizes, patches

if TYPE_CHECKING:
    from jaxtyping import Array, Float


def pays(x: Array, kernel: Array, strides: Sizes) -> bool:
    return len(strides) == 3 and strides[0] == 1 and 5 <= len(kernel) <= x.shape[1] and x.dtype == jnp.float32


def _waves(times: np.ndarray, period: int) -> Float[np.ndarray, "frequencies 2 times"]:
    """The cosine and the sine of each frequency of a real Fourier transform."""
    angles = 2 * np.pi / period * np.outer(np.arange(period // 2 + 1), times)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


def spectral_conv(
    x: Float[Array, "b t h w c"], kernel: Float[Array, "taps i j c o"], strides: Sizes, padding: Sizes
) -> Float[Array, "b *out o"]:
    """A dense convolution of stride 1 in time."""
    frames, taps, pad = x.shape[1], len(kernel), padding[0]
    period = (frames + pad) | 1  # both ends share their padding; an odd period has no lone highest frequency
    spectrum = jnp.einsum("fpt,bthwc->fbhwpc", _waves(np.arange(frames), period), x)
    seen = patches(
        rearrange(spectrum, "f b h w p c -> (f b) h w (p c)"), kernel.shape[1:3], strides[1:], padding[1:]
    )
    cos, sin = jnp.einsum("fpt,tijco->pfijco", _waves(np.arange(taps) - pad, period), kernel)
    turns = jnp.stack([jnp.concatenate([cos, -sin], -1), jnp.concatenate([sin, cos], -1)], axis=3)
    y = seen.reshape(len(turns), -1, seen.shape[-1]) @ rearrange(turns, "f i j p c o -> f (i j p c) o")
    back = _waves(np.arange(frames + 2 * pad - taps + 1), period) * (2 / period)
    back[0] /= 2
    y = rearrange(y, "f (b n) (p o) -> b (f p) (n o)", b=len(x), p=2)
    y = repeat(back, "f p t -> b t (f p)", b=len(x)) @ y
    return rearrange(y, "b t (h w o) -> b t h w o", h=seen.shape[1], w=seen.shape[2])
