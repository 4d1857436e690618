"""Convolution over channels-last images and volumes: XLA's own, and rewrites of it that give equal values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jax import lax

if TYPE_CHECKING:
    from collections.abc import Callable

    from jaxtyping import Array, Float

Sizes = tuple[int, ...]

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
        [(width, width) for width in padding],
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=x.shape[-1] // kernel.shape[-2],
    )


def accelerator_conv(
    x: Float[Array, "b *space c"], kernel: Float[Array, "*window i o"], strides: Sizes, padding: Sizes
) -> Float[Array, "b *out o"]:
    """Equal to `plain_conv`."""
    kernel = merge_groups(kernel, x.shape[-1], GROUP_WIDTH)
    if len(strides) == 3 and x.shape[-1] < STEM_CHANNELS:
        return by_frames(plain_conv, x, kernel, strides, padding)
    return plain_conv(x, kernel, strides, padding)


def merge_groups(
    kernel: Float[Array, "*window i o"], channels: int, width: int
) -> Float[Array, "*window j o"]:
    """Joins neighbouring groups, up to `width` inputs, by block-diagonal kernels: more work, done faster."""
    groups, most = channels // kernel.shape[-2], max(1, width // kernel.shape[-2])
    merged = max(n for n in range(1, most + 1) if groups % n == 0)
    # A mask on side-by-side copies keeps the rank low: jaxlib 0.10.2 crashes on reductions of rank 7 and up.
    member = np.arange(kernel.shape[-1]) // (kernel.shape[-1] // groups) % merged
    return jnp.concatenate([jnp.where(member == index, kernel, 0) for index in range(merged)], axis=-2)


def unfold(x: Float[Array, "b *space c"], axis: int, taps: int, stride: int, pad: int) -> Array:
    """Lays side by side, as channels, what each tap of a window sees along one axis of space."""
    x = jnp.pad(x, [(pad, pad) if index == axis + 1 else (0, 0) for index in range(x.ndim)])
    span = x.shape[axis + 1] - taps + 1
    return jnp.concatenate(
        [lax.slice_in_dim(x, tap, tap + span, stride, axis + 1) for tap in range(taps)], -1
    )


def by_frames(conv: Callable[..., Array], x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> Array:
    """A 3D convolution by the 2D `conv`: time taps become channels, and frames join the batch."""
    frames = rearrange(unfold(x, 0, len(kernel), strides[0], padding[0]), "b t h w c -> (b t) h w c")
    y = conv(frames, rearrange(kernel, "t h w i o -> h w (t i) o"), strides[1:], padding[1:])
    return rearrange(y, "(b t) h w c -> b t h w c", b=len(x))


def patches(x: Array, window: Sizes, strides: Sizes, padding: Sizes) -> Array:
    """All that each window sees, as channels."""
    for axis in reversed(range(len(strides))):
        # Fused into one copy, the axes take twice as long.
        x = lax.optimization_barrier(unfold(x, axis, window[axis], strides[axis], padding[axis]))
    return x


def by_patches(x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> Array:
    """A dense convolution as one matrix product with the input's patches."""
    x = patches(x, kernel.shape[:-2], strides, padding)
    return (matrix(x) @ matrix(kernel)).reshape(*x.shape[:-1], -1)


def matrix(x: Float[Array, "*any c"]) -> Float[Array, "n c"]:
    return rearrange(x, "... c -> (...) c")
