"""Pooling over channels-last images and volumes."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import lax

if TYPE_CHECKING:
    from jaxtyping import Array

Sizes = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]


def plain_max_pool(x: Array, window: Sizes, strides: Sizes, padding: Padding) -> Array:
    return lax.reduce_window(
        x, -jnp.inf, lax.max, (1, *window, 1), (1, *strides, 1), ((0, 0), *padding, (0, 0))
    )


def cpu_max_pool(x: Array, window: Sizes, strides: Sizes, padding: Padding) -> Array:
    x = jnp.pad(x, ((0, 0), *padding, (0, 0)), constant_values=-jnp.inf)
    for axis, (size, stride) in enumerate(zip(window, strides, strict=True), 1):
        span = x.shape[axis] - size + 1
        x = reduce(jnp.maximum, [lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(size)])
    return x
