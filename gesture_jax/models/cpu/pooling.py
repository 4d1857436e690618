"""Max pooling and its gradient, each in one pass over the arrays."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from gesture_jax.models.cpu.ffi import Kernel, item_count, share
from gesture_jax.models.cpu.memory import head, helper, skip
from gesture_jax.models.cpu.patches import Patches, Sliding, expand, select
from gesture_jax.models.cpu.vectors import LANES, full, load, store, where

if TYPE_CHECKING:
    from collections.abc import Sequence

    from jaxtyping import Array


_RUN = 64  # places that are expanded at a time


@helper
def _seen(index: int, first: int, last: int, taps: int, tables: Any, scratch: Any) -> tuple[int, Any, int]:
    """A place's offset, and a list of its taps' offsets and numbers. Places must be asked for in order."""
    places, every, kept = scratch, skip(scratch, 2 * _RUN), skip(scratch, 2 * (_RUN + taps))
    if index == first:
        expand(tables[1], 0, taps, every)
    if not (index - first) % _RUN:
        expand(tables[0], index, min(_RUN, last - index), places)
    offset, mask = head(skip(places, (index - first) % _RUN * 2), 2)
    return offset, kept, select(every, taps, mask, 1, kept, skip(kept, 1))


@Kernel
def _maximum(item: int, items: int, numbers: Any, tables: Any, arrays: Any, scratch: Any) -> int:
    (places, channels, taps), (x, maxima, winners) = head(numbers, 3), head(arrays, 3)
    first, last = share(places, item, items)
    for index in range(first, last):
        offset, seen, count = _seen(index, first, last, taps, tables, scratch)
        for channel in range(0, channels, LANES):
            best, winner, left = full(LANES, -np.inf), full(LANES, -1), channels - channel
            for tap in range(count):
                value = load(x, offset + seen[2 * tap] + channel, left, LANES)
                better = where(value != value, 1, value > best)
                best, winner = where(better, value, best), where(better, seen[2 * tap + 1], winner)
            store(maxima, index * channels + channel, left, best)
            store(winners, index * channels + channel, left, winner)
    return 0


@Kernel
def _route(item: int, items: int, numbers: Any, tables: Any, arrays: Any, scratch: Any) -> int:
    (places, channels, taps), (dy, winners, dx) = head(numbers, 3), head(arrays, 3)
    first, last = share(places, item, items)
    for index in range(first, last):
        offset, seen, count = _seen(index, first, last, taps, tables, scratch)
        for channel in range(0, channels, LANES):
            total, left = full(LANES, 0), channels - channel
            for tap in range(count):
                at = offset + seen[2 * tap] + channel
                lost = load(winners, at, left, LANES) != seen[2 * tap + 1]
                total = total + where(lost, 0, load(dy, at, left, LANES))
            store(dx, index * channels + channel, left, total)
    return 0


def _run(kernel: Kernel, patches: Patches, *arrays: Array, results: int) -> Sequence[Array]:
    places, channels, taps = patches.places.size, arrays[0].shape[-1], patches.taps.size
    return kernel(
        *arrays,
        shapes=[(*patches.shape, channels)] * results,
        numbers=(places, channels, taps),
        tables=[lines.table() for lines in patches],
        items=item_count(4 * places * taps * -(-channels // LANES)),
        scratch=2 * _RUN + 4 * taps,
    )


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def sliding_max(x: Array, sliding: Sliding) -> Array:
    """As in PyTorch, the gradient goes to the first of tied maxima."""
    return _forward(x, sliding)[0]


def _forward(x: Array, sliding: Sliding) -> tuple[Array, Array]:
    maxima, winners = _run(_maximum, sliding.forward(), x, results=2)
    return maxima, winners


def _backward(sliding: Sliding, winners: Array, dy: Array) -> tuple[Array]:
    return (_run(_route, sliding.backward(dy.shape), dy, winners, results=1)[0],)


sliding_max.defvjp(_forward, _backward)
