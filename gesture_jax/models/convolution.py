"""Convolution over channels-last images and volumes: XLA's own, and rewrites of it that give equal values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jax import lax

if TYPE_CHECKING:
    from jaxtyping import Array, Float

Sizes = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]

STEM_CHANNELS = 8  # an input with fewer cannot fill a matrix unit
GROUP_WIDTH = 64  # on an accelerator, narrower groups are merged up to this many channels


def plain_conv(
    x: Float[Array, "b *space c"], kernel: Float[Array, "*window i o"], strides: Sizes, padding: Sizes
) -> Float[Array, "b *out o"]:
    """Pads each axis equally on both sides. A kernel with fewer inputs than `x` has channels is grouped."""
    axes = "THW"[-len(strides) :]
    return lax.conv_general_dilated(
        x,
        kernel,
        strides,
        both_sides(padding),
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=x.shape[-1] // kernel.shape[-2],
    )


def accelerator_conv(
    x: Float[Array, "b *space c"], kernel: Float[Array, "*window i o"], strides: Sizes, padding: Sizes
) -> Float[Array, "b *out o"]:
    """Equal to `plain_conv`."""
    kernel = merge_groups(kernel, x.shape[-1], GROUP_WIDTH)
    if len(strides) == 3 and x.shape[-1] < STEM_CHANNELS:
        return by_frames(x, kernel, strides, padding)
    return plain_conv(x, kernel, strides, padding)


def merge_groups(
    kernel: Float[Array, "*window i o"], channels: int, width: int
) -> Float[Array, "*window j o"]:
    """Joins neighbouring groups, up to `width` inputs, by block-diagonal kernels: more work, done faster."""
    groups, most = channels // kernel.shape[-2], max(1, width // kernel.shape[-2])
    merged = max(n for n in range(1, most + 1) if groups % n == 0)
    member = np.arange(kernel.shape[-1]) // (kernel.shape[-1] // groups) % merged
    blocks = jnp.where(member == np.arange(merged)[:, None, None], kernel[..., None, :, :], 0)
    return rearrange(blocks, "... member i o -> ... (member i) o")


def by_frames(x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> Array:
    """A 3D convolution as a 2D one: time taps become channels of their group, and frames join the batch."""
    x = jnp.pad(x, both_sides((0, padding[0], 0, 0, 0)))
    span, inputs = x.shape[1] - len(kernel) + 1, kernel.shape[-2]
    taps = [lax.slice_in_dim(x, tap, tap + span, strides[0], axis=1) for tap in range(len(kernel))]
    frames = jnp.concatenate([rearrange(tap, "b t h w (g i) -> (b t) h w g i", i=inputs) for tap in taps], -1)
    frames = rearrange(frames, "n h w g i -> n h w (g i)")
    y = plain_conv(frames, rearrange(kernel, "t h w i o -> h w (t i) o"), strides[1:], padding[1:])
    return rearrange(y, "(b t) h w c -> b t h w c", b=len(x))


def both_sides(widths: Sizes) -> Padding:
    return tuple((width, width) for width in widths)
