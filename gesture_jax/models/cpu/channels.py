"""BatchNorm's two halves. All of their sums, forward and backward, come from one kernel in one pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax

from gesture_jax.models.cpu.ffi import Kernel, add_up, item_count, share
from gesture_jax.models.cpu.memory import head, skip
from gesture_jax.models.cpu.vectors import LANES, full, load, store

if TYPE_CHECKING:
    from jaxtyping import Array, Float

_RUN = 32  # rows that are summed in registers: few enough for the prefetcher, and it keeps rounding low


@Kernel
def _sums(item: int, items: int, numbers: Any, tables: Any, arrays: Any, scratch: Any) -> int:
    (rows, channels), (x, y, parts) = head(numbers, 2), head(arrays, 3)
    (first, last), out = share(rows, item, items), skip(parts, 2 * item * channels)
    for at in range(2 * channels):
        out[at] = 0
    for start in range(first, last, _RUN):
        for channel in range(0, channels, LANES):
            plain, weighted, left = full(LANES, 0), full(LANES, 0), channels - channel
            for row in range(start, min(start + _RUN, last)):
                value = load(x, row * channels + channel, left, LANES)
                plain = plain + value
                weighted = weighted + value * load(y, row * channels + channel, left, LANES)
            store(out, channel, left, plain + load(out, channel, left, LANES))
            store(out, channels + channel, left, weighted + load(out, channels + channel, left, LANES))
    return 0


def _sums_of(x: Array, y: Array) -> Float[Array, "2 c"]:
    """Each channel's sum of `x`, and of `x * y`."""
    channels = x.shape[-1]
    items = item_count(8 * x.size // LANES)
    (parts,) = _sums(x, y, shapes=[(items, 2, channels)], numbers=(x.size // channels, channels), items=items)
    return add_up(parts)


@jax.custom_vjp
def power_sums(x: Float[Array, "*any c"]) -> Float[Array, "2 c"]:
    return _sums_of(x, x)


power_sums.defvjp(lambda x: (power_sums(x), x), lambda x, dsums: (dsums[0] + 2 * dsums[1] * x,))


@jax.custom_vjp
def affine(x: Float[Array, "*any c"], factor: Float[Array, " c"], shift: Float[Array, " c"]) -> Array:
    return x * factor + shift


def _backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array, Array]:
    x, factor = saved
    dshift, dfactor = _sums_of(dy, x)
    return dy * factor, dfactor, dshift


affine.defvjp(lambda x, factor, shift: (affine(x, factor, shift), (x, factor)), _backward)
