"""Max pooling over channels-last images and volumes: XLA's own, and an equal one that is faster on a CPU."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import lax

from gesture_jax.models.convolution import Sizes

if TYPE_CHECKING:
    from jaxtyping import Array, Float

Padding = tuple[tuple[int, int], ...]


def plain_max_pool(
    x: Float[Array, "b *space c"], window: Sizes, strides: Sizes, padding: Padding
) -> Float[Array, "b *out c"]:
    return lax.reduce_window(
        x, -jnp.inf, lax.max, (1, *window, 1), (1, *strides, 1), ((0, 0), *padding, (0, 0))
    )


def cpu_max_pool(
    x: Float[Array, "b *space c"], window: Sizes, strides: Sizes, padding: Padding
) -> Float[Array, "b *out c"]:
    """Pools one axis at a time, by slices. Tied maxima share the gradient that XLA gives to one of them."""
    x = jnp.pad(x, ((0, 0), *padding, (0, 0)), constant_values=-jnp.inf)
    for axis, (size, stride) in enumerate(zip(window, strides, strict=True), 1):
        span = x.shape[axis] - size + 1
        x = reduce(jnp.maximum, [lax.slice_in_dim(x, tap, tap + span, stride, axis) for tap in range(size)])
    return x
