"""The innermost loops of every matrix product: a strip of the result, summed in registers tile by tile."""

from typing import Any

from numba.cpython.unsafe.tuple import tuple_setitem

from gesture_jax.models.cpu.memory import helper, skip
from gesture_jax.models.cpu.vectors import LANES, ROWS, full, load, prefetch, store

WIDE = 2 * LANES  # the most columns of a strip


def _tile_of(width: int) -> Any:
    def tile(
        factors: Any, rows: Any, height: int, terms: Any, depth: int, out: Any, columns: int, add: bool
    ) -> None:
        (left, right), zero = factors, full(width, 0)
        sums = zero, zero, zero, zero, zero, zero, zero, zero  # a tuple stays in registers
        starts = left, left, left, left, left, left, left, left
        for row in range(ROWS):
            own = 2 * min(row, height - 1)  # spare rows repeat the last, and are dropped
            starts = tuple_setitem(starts, row, skip(left, rows[own]))
            for at in range(0, width, 16):
                prefetch(out, rows[own + 1] + at)
        for term in range(depth):
            at, vector = terms[2 * term], load(right, terms[2 * term + 1], width, width)
            for row in range(ROWS):
                sums = tuple_setitem(sums, row, sums[row] + starts[row][at] * vector)
        for row in range(ROWS):
            if row < height:
                at = rows[2 * row + 1]
                store(out, at, columns, sums[row] + load(out, at, columns, width) if add else sums[row])

    tile.__qualname__ += str(width)  # cached kernels find their helpers by name
    return helper(forceinline=False)(tile)


_narrow, _wide = _tile_of(LANES), _tile_of(WIDE)


@helper
def strip(
    factors: Any, rows: Any, height: int, terms: Any, depth: int, out: Any, columns: int, add: bool
) -> None:
    """Up to `WIDE` columns of the product of two `factors`, written to `out` or, if `add`, added to it.

    `rows` lists pairs of offsets into the left factor and `out`, and `terms` into the left and the right.
    It reads whole registers of the right factor, however few the columns.
    """
    for row in range(0, height, ROWS):
        if columns > LANES:
            _wide(factors, skip(rows, 2 * row), height - row, terms, depth, out, columns, add)
        else:
            _narrow(factors, skip(rows, 2 * row), height - row, terms, depth, out, columns, add)
