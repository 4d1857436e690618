"""Pooling over channels-last images and volumes, written as slices, which XLA fuses and runs faster."""

from __future__ import annotations

import itertools
from functools import partial, reduce
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gesture_jax.models.convolution import Padding, Sizes

if TYPE_CHECKING:
    from jaxtyping import Array, Float


def _taps(x: Array, window: Sizes, strides: Sizes) -> list[Array]:
    """What each place in the window sees as the window slides."""
    spans = np.subtract(x.shape[1:-1], window) + 1
    return [
        lax.slice(x, (0, *tap, 0), (len(x), *(spans + tap), x.shape[-1]), (1, *strides, 1))
        for tap in np.ndindex(window)
    ]


def blur(x: Float[Array, "b h w c"]) -> Float[Array, "b h w c"]:
    """The mean of each 3 x 3 neighbourhood, with zeros beyond the edges."""
    return sum(_taps(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 1))) / 9  # type: ignore[return-value]


def window_max(
    x: Float[Array, "b *space c"], window: Sizes, strides: Sizes, padding: Padding
) -> Float[Array, "b *out c"]:
    """Max pooling. As in PyTorch, the gradient goes to the first of tied maxima."""
    x = jnp.pad(x, ((0, 0), *padding, (0, 0)), constant_values=-jnp.inf)
    return _window_max(x, x.shape[1:-1], window, strides)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _window_max(x: Array, space: Sizes, window: Sizes, strides: Sizes) -> Array:
    return reduce(jnp.maximum, _taps(x, window, strides))


def _forward(x: Array, space: Sizes, window: Sizes, strides: Sizes) -> tuple[Array, Array]:
    """Keeps where each output's maximum was, which in most windows takes one byte, and not the input."""
    best, *others = _taps(x, window, strides)
    winner = jnp.zeros(best.shape, np.min_scalar_type(np.prod(window)))
    for place, tap in enumerate(others, 1):
        best, winner = jnp.maximum(best, tap), jnp.where(tap > best, place, winner)
    return best, winner


def _backward(space: Sizes, window: Sizes, strides: Sizes, winner: Array, dy: Array) -> tuple[Array]:
    """Cuts the input into cells of one stride. Each looks at the few windows that reach it."""
    cells = -(-np.array(space) // strides)
    reach = -(-np.array(window) // strides)
    places = np.pad(
        np.arange(np.prod(window), dtype=winner.dtype).reshape(window),
        [(0, extra) for extra in reach * strides - window],
        constant_values=np.prod(window),  # outside the window, so never the winner
    )
    # Axes of cells and of places in a cell alternate. The batch joins the first, to keep the rank low.
    between = [*itertools.chain(*((count, 1) for count in cells)), dy.shape[-1]]
    between[0] *= len(dy)
    margins = [(0, 0), *zip(reach - 1, cells - dy.shape[1:-1], strict=True), (0, 0)]
    shifted = [_taps(jnp.pad(a, margins), tuple(reach), (1,) * len(reach))[::-1] for a in (winner, dy)]
    total = jnp.zeros((), dy.dtype)
    for back, won, gradient in zip(np.ndindex(*reach), *shifted, strict=True):
        own = places[tuple(slice(b * s, (b + 1) * s) for b, s in zip(back, strides, strict=True))]
        own = own.reshape(*itertools.chain(*((1, stride) for stride in strides)), 1)
        total += jnp.where(won.reshape(between) == own, gradient.reshape(between), 0)
    return (total.reshape(len(dy), *(cells * strides), -1)[:, *map(slice, space)],)


_window_max.defvjp(_forward, _backward)
