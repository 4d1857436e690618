"""Convolution over channels-last images and volumes: XLA's own, and an equal one that is faster on a CPU.

XLA's CPU backend is fast at matrix products and dense 2D convolutions, and slow at 3D convolutions,
groups and kernel gradients. `cpu_conv` rewrites the slow cases as the fast ones.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from einops import einsum, rearrange
from jax import lax

if TYPE_CHECKING:
    from jaxtyping import Array, Float

Sizes = tuple[int, ...]

GROUP_WIDTH = 16  # narrower groups are merged up to this many channels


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
    kernel = _merge_groups(kernel, x.shape[-1] // kernel.shape[-2], 64)
    if len(strides) == 3 and x.shape[-1] < 8:
        return _time_as_channels(plain_conv, x, kernel, strides, padding)
    return plain_conv(x, kernel, strides, padding)


def cpu_conv(
    x: Float[Array, "b *space c"], kernel: Float[Array, "*window i o"], strides: Sizes, padding: Sizes
) -> Float[Array, "b *out o"]:
    """Equal to `plain_conv`."""
    kernel = _merge_groups(kernel, x.shape[-1] // kernel.shape[-2], GROUP_WIDTH)
    groups = x.shape[-1] // kernel.shape[-2]
    if groups > 1:
        pairs = [rearrange(array, "... (g c) -> g ... c", g=groups) for array in (x, kernel)]
        y = lax.map(lambda pair: cpu_conv(pair[0], pair[1], strides, padding), pairs)
        return rearrange(y, "g ... c -> ... (g c)")
    if set(kernel.shape[:-2]) == {1} and not any(padding):
        x = _subsample(x, strides)
        y = _matrix(x) @ _matrix(kernel)
        return y.reshape(*x.shape[:-1], -1)
    if len(strides) == 2:
        return _conv2d(x, kernel, strides, padding)
    return _time_as_channels(_conv2d, x, kernel, strides, padding)


def _time_as_channels(conv, x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> Array:
    """A 3D convolution by a 2D one: time taps become channels, and frames join the batch."""
    x = jnp.pad(x, [(0, 0), (padding[0], padding[0]), (0, 0), (0, 0), (0, 0)])
    span = x.shape[1] - len(kernel) + 1
    taps = [lax.slice_in_dim(x, tap, tap + span, strides[0], axis=1) for tap in range(len(kernel))]
    frames = rearrange(jnp.concatenate(taps, axis=-1), "b t h w c -> (b t) h w c")
    y = conv(frames, rearrange(kernel, "t h w i o -> h w (t i) o"), strides[1:], padding[1:])
    return rearrange(y, "(b t) h w c -> b t h w c", b=len(x))


def _merge_groups(
    kernel: Float[Array, "*window i o"], groups: int, width: int
) -> Float[Array, "*window wider o"]:
    """Joins neighbouring groups into wider ones with block-diagonal kernels: more work, done much faster."""
    most = max(1, width // kernel.shape[-2])
    merged = max(n for n in range(1, most + 1) if groups % n == 0)
    # A mask on side-by-side copies keeps the rank low: jaxlib 0.10.2 crashes on reductions of rank 7 and up.
    member = np.arange(kernel.shape[-1]) // (kernel.shape[-1] // groups) % merged
    return jnp.concatenate([jnp.where(member == index, kernel, 0) for index in range(merged)], axis=-2)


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
        return einsum(_matrix(seen), _matrix(dy), "n i, n o -> i o")

    return rearrange(lax.map(tap_gradient, jnp.arange(rows * columns)), "(h w) i o -> h w i o", h=rows)


def _subsample(x: Float[Array, "b *space c"], strides: Sizes) -> Float[Array, "b *out c"]:
    return lax.slice(x, (0,) * x.ndim, x.shape, (1, *strides, 1))


def _matrix(x: Float[Array, "*any c"]) -> Float[Array, "n c"]:
    return rearrange(x, "... c -> (...) c")
