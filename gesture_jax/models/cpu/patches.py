"""Describes the matrix of an array's patches without making it: a row for each place, a column for each tap.

Every row and column is a line, with an offset and a mask. An entry is the array at the sum of its two
offsets, or is absent if its two masks share a bit. So padding and strides cost neither memory nor work.
"""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gesture_jax.models.convolution import Padding, Sizes
from gesture_jax.models.cpu.memory import helper

if TYPE_CHECKING:
    from jaxtyping import Bool, Int

MOST_TAPS = 62  # along all axes together: each has a bit of the masks


class Lines(NamedTuple):
    """The offsets and masks along each of several axes. A line is one choice from each, added up."""

    axes: list[Int[np.ndarray, "n 2"]]

    @property
    def size(self) -> int:
        return int(np.prod([len(axis) for axis in self.axes]))

    def table(self) -> np.ndarray:
        """What `expand` reads. The last axis stays apart, which keeps the table small."""
        *slow, fast = self.axes
        joined = reduce(lambda outer, inner: (outer[:, None] + inner).reshape(-1, 2), slow, evenly(1, 0))
        return np.concatenate([[(len(fast), 0)], fast, joined])


class Patches(NamedTuple):
    places: Lines  # the batch, and each axis of space
    taps: Lines

    @property
    def shape(self) -> Sizes:
        """Of the result, without its channels."""
        return tuple(map(len, self.places.axes))

    def with_channels(self, count: int) -> Lines:
        return Lines([*self.taps.axes, evenly(count, 1)])


class _Axis(NamedTuple):
    place: Int[np.ndarray, " places"]
    tap: Int[np.ndarray, " taps"]
    absent: Bool[np.ndarray, "places taps"]


def evenly(count: int, step: int) -> Int[np.ndarray, "count 2"]:
    return np.outer(np.arange(count, dtype=np.int64), [step, 0])


def _patches(shape: Sizes, axes: list[_Axis]) -> Patches:
    steps = np.cumprod(shape[:0:-1], dtype=np.int64)[::-1]
    places, taps, used = [evenly(shape[0], steps[0])], [], 0
    for axis, step in zip(axes, steps[1:], strict=True):
        bits = 1 << used + np.arange(len(axis.tap), dtype=np.int64)
        places.append(np.stack([axis.place * step, axis.absent @ bits], axis=1))
        taps.append(np.stack([axis.tap * step, bits * axis.absent.any(axis=0)], axis=1))
        used += len(bits)
    assert used <= MOST_TAPS
    return Patches(Lines(places), Lines(taps))


class Sliding(NamedTuple):
    """A window that slides over a channels-last array."""

    shape: Sizes
    window: Sizes
    strides: Sizes
    padding: Padding

    def _axes(self) -> Any:
        return zip(self.shape[1:-1], self.window, self.strides, self.padding, strict=True)

    def forward(self) -> Patches:
        """What each output sees of the input through each tap."""
        axes = []
        for size, taps, stride, (before, after) in self._axes():
            place, tap = np.arange(-before, size + after - taps + 1, stride), np.arange(taps)
            seen = place[:, None] + tap
            axes.append(_Axis(place, tap, (seen < 0) | (seen >= size)))
        return _patches(self.shape, axes)

    def backward(self, outputs: Sizes) -> Patches:
        """Which of the outputs, an array of that shape, saw each input through each tap."""
        axes = []
        for (size, taps, stride, (before, _)), count in zip(self._axes(), outputs[1:-1], strict=True):
            place, tap = np.arange(before, before + size), np.arange(taps)
            output, miss = np.divmod(place[:, None] - tap, stride)
            axes.append(
                _Axis(place // stride, -(tap // stride), (miss > 0) | (output < 0) | (output >= count))
            )
        return _patches(outputs, axes)


@helper
def expand(lines: Any, first: int, count: int, pairs: Any) -> None:
    """Lists the offsets and masks of `count` lines from a table."""
    size = lines[0]
    slow, fast = 1 + size + first // size, 1 + first % size
    for at in range(count):
        pairs[2 * at] = lines[2 * slow] + lines[2 * fast]
        pairs[2 * at + 1] = lines[2 * slow + 1] + lines[2 * fast + 1]
        slow, fast = (slow + 1, 1) if fast == size else (slow, fast + 1)


@helper
def select(pairs: Any, count: int, mask: int, step: int, offsets: Any, numbers: Any) -> int:
    """Of expanded lines, lists those that `mask` leaves: their offsets, and their numbers times `step`.

    Both lists take every other word, so that they can be the halves of a list of pairs. Returns their length.
    """
    kept = 0
    for line in range(count):
        offsets[2 * kept], numbers[2 * kept] = pairs[2 * line], line * step
        kept += pairs[2 * line + 1] & mask == 0
    return kept
