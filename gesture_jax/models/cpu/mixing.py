"""Multiplies each patch of one array by a small matrix, channel by channel, to give a patch of another."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from gesture_jax.models.cpu.ffi import Kernel, item_count, share
from gesture_jax.models.cpu.memory import head, skip
from gesture_jax.models.cpu.patches import Sliding, expand, select
from gesture_jax.models.cpu.strip import WIDE, strip
from gesture_jax.models.cpu.vectors import LANES

if TYPE_CHECKING:
    from jaxtyping import Array, Float

_LIST = 128  # words, for the taps of a patch


@Kernel
def _mix(item: int, items: int, numbers: Any, tables: Any, arrays: Any, scratch: Any) -> int:
    frames, places, channels, writes, reads, frame_size, overlap = head(numbers, 7)
    source_places, source_taps, target_places, target_taps = head(tables, 4)
    weights, source, target = head(arrays, 3)
    read, written, terms = scratch, skip(scratch, _LIST), skip(scratch, 2 * _LIST)
    rows, place = skip(scratch, 3 * _LIST), skip(scratch, 4 * _LIST)
    expand(source_taps, 0, reads, read)
    expand(target_taps, 0, writes, written)
    for frame in range(*share(frames, item, items)):
        for at in range(frame_size if overlap else 0):
            target[frame * frame_size + at] = 0
        for index in range(frame * places, (frame + 1) * places):
            expand(source_places, index, 1, place)
            expand(target_places, index, 1, skip(place, 2))
            source_offset, source_mask, target_offset, target_mask = head(place, 4)
            depth = select(read, reads, source_mask, 1, skip(terms, 1), terms)
            height = select(written, writes, target_mask, reads, skip(rows, 1), rows)
            for channel in range(0, channels, WIDE):
                patch, out = skip(source, source_offset + channel), skip(target, target_offset + channel)
                strip((weights, patch), rows, height, terms, depth, out, channels - channel, overlap > 0)
    return 0


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def mix(x: Array, weights: Float[np.ndarray, "writes reads"], source: Sliding, target: Sliding) -> Array:
    """Both sides have as many places, and channels that fill whole registers. Overlapping patches add up."""
    read, written = source.forward(), target.forward()
    frames, places, channels = len(x), read.places.size, x.shape[-1]
    assert places == written.places.size and channels == target.shape[-1] and not channels % LANES
    assert weights.shape == (written.taps.size, read.taps.size) and 2 * max(weights.shape) <= _LIST
    overlap = target.window != target.strides
    (y,) = _mix(
        np.ascontiguousarray(weights, np.float32),
        x,
        shapes=[target.shape],
        numbers=(frames, places // frames, channels, *weights.shape, math.prod(target.shape[1:]), overlap),
        tables=[lines.table() for lines in (*read, *written)],
        items=min(frames, item_count(places * weights.size * channels // LANES)),
        scratch=4 * _LIST + 4,
    )
    return y


mix.defvjp(
    lambda *args: (mix(*args), None),
    lambda weights, source, target, _, dy: (mix(dy, weights.T, target, source),),
)
