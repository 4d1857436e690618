"""Convolution over channels-last images and volumes, rewritten into the forms that XLA runs fast on a CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
from einops import rearrange
from jax import lax

if TYPE_CHECKING:
    from jaxtyping import Array, Float

Sizes = tuple[int, ...]


def plain_conv(x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> Array:
    axes = "THW"[-len(strides) :]
    return lax.conv_general_dilated(
        x,
        kernel,
        strides,
        [(p, p) for p in padding],
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=x.shape[-1] // kernel.shape[-2],
    )


def cpu_conv(x: Float[Array, "b *space c"], kernel: Array, strides: Sizes, padding: Sizes) -> Array:
    if len(strides) == 2:
        return plain_conv(x, kernel, strides, padding)
    groups = x.shape[-1] // kernel.shape[-2]
    if groups > 1:
        kernel = rearrange(kernel, "... i (g o) -> ... 1 i g o", g=groups)
        kernel = kernel * jnp.eye(groups, dtype=kernel.dtype)[:, None, :, None]
        kernel = rearrange(kernel, "... h i g o -> ... (h i) (g o)")
    x = jnp.pad(x, [(0, 0), (padding[0], padding[0]), (0, 0), (0, 0), (0, 0)])
    span = x.shape[1] - len(kernel) + 1
    x = jnp.concatenate([lax.slice_in_dim(x, t, t + span, strides[0], 1) for t in range(len(kernel))], -1)
    kernel = rearrange(kernel, "t h w i o -> h w (t i) o")
    y = plain_conv(rearrange(x, "b t h w c -> (b t) h w c"), kernel, strides[1:], padding[1:])
    return rearrange(y, "(b t) h w c -> b t h w c", b=len(x))
