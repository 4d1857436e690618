"""A convolution that is fast on a CPU.

XLA's CPU backend is fast at matrix products and dense 2D convolutions, and slow at 3D convolutions,
groups and kernel gradients. `cpu_conv` rewrites the slow cases as the fast ones.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from einops import einsum, rearrange
from jax import lax

from gesture_jax.models import spectral, winograd
from gesture_jax.models.convolution import (
    STEM_CHANNELS,
    Sizes,
    by_frames,
    by_patches,
    matrix,
    merge_groups,
    plain_conv,
)

if TYPE_CHECKING:
    from jaxtyping import Array, Float

GROUP_WIDTH = 16  # narrower groups are merged up to this many channels


def cpu_conv(
    x: Float[Array, "b *space c"], kernel: Float[Array, "*window i o"], strides: Sizes, padding: Sizes
) -> Float[Array, "b *out o"]:
    """Equal to `plain_conv`."""
    kernel = merge_groups(kernel, x.shape[-1], GROUP_WIDTH)
    groups = x.shape[-1] // kernel.shape[-2]
    if groups > 1:
        pairs = [rearrange(array, "... (g c) -> g ... c", g=groups) for array in (x, kernel)]
        y = lax.map(lambda pair: cpu_conv(pair[0], pair[1], strides, padding), pairs)
        return rearrange(y, "g ... c -> ... (g c)")
    if set(kernel.shape[:-2]) == {1} and not any(padding):
        x = _subsample(x, strides)
        return (matrix(x) @ matrix(kernel)).reshape(*x.shape[:-1], -1)
    if spectral.pays(x, kernel, strides):
        return spectral.spectral_conv(x, kernel, strides, padding)
    if len(strides) == 1 or x.shape[-1] < STEM_CHANNELS:
        return by_patches(x, kernel, strides, padding)
    if winograd.pays(x, kernel, strides, padding):
        return winograd.winograd_conv(x, kernel, padding)
    if len(strides) == 2:
        return _conv2d(x, kernel, strides, padding)
    return by_frames(_conv2d, x, kernel, strides, padding)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _conv2d(x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> Array:
    """A dense 2D convolution with its gradients written out."""
    return plain_conv(x, kernel, strides, padding)


def _forward(x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> tuple[Array, tuple[Array, Array]]:
    return plain_conv(x, kernel, strides, padding), (x, kernel)


def _backward(strides: Sizes, padding: Sizes, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = saved
    return _input_gradient(x, kernel, dy, strides, padding), _kernel_gradient(x, kernel, dy, strides, padding)


_conv2d.defvjp(_forward, _backward)


def _input_gradient(x: Array, kernel: Array, dy: Array, strides: Sizes, padding: Sizes) -> Array:
    """The transposed convolution in the forward one's layout, the only one that stays fast inside a loop."""
    flipped = lax.optimization_barrier(rearrange(kernel[::-1, ::-1], "h w i o -> h w o i"))
    axes = zip(kernel.shape[:2], padding, strides, x.shape[1:3], dy.shape[1:3], strict=True)
    margins = [(size - 1 - pad, old + pad - 1 - (new - 1) * stride) for size, pad, stride, old, new in axes]
    return lax.conv_general_dilated(
        dy, flipped, (1, 1), margins, lhs_dilation=strides, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _kernel_gradient(x: Array, kernel: Array, dy: Array, strides: Sizes, padding: Sizes) -> Array:
    """One matrix product per tap, between `dy` and the pixels that the tap saw."""
    rows, columns, inputs, _ = kernel.shape
    x = jnp.pad(x, [(0, 0), *((width, width) for width in padding), (0, 0)])
    span = (len(x), x.shape[1] - rows + 1, x.shape[2] - columns + 1, inputs)

    def tap_gradient(tap: Array) -> Float[Array, "i o"]:
        seen = _subsample(lax.dynamic_slice(x, (0, *jnp.divmod(tap, columns), 0), span), strides)
        return einsum(matrix(seen), matrix(dy), "n i, n o -> i o")

    return rearrange(lax.map(tap_gradient, jnp.arange(rows * columns)), "(h w) i o -> h w i o", h=rows)


def _subsample(x: Float[Array, "b *space c"], strides: Sizes) -> Float[Array, "b *out c"]:
    return lax.slice(x, (0,) * x.ndim, x.shape, (1, *strides, 1))
