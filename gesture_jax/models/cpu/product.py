"""The product of a matrix of patches, or of its transpose, with an ordinary matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gesture_jax.models.cpu.ffi import Kernel, add_up, item_count, share
from gesture_jax.models.cpu.memory import floats, head, helper, skip
from gesture_jax.models.cpu.patches import Lines, evenly, expand, select
from gesture_jax.models.cpu.strip import WIDE, strip
from gesture_jax.models.cpu.vectors import LANES, ROWS, load, store

if TYPE_CHECKING:
    from jaxtyping import Array

    from gesture_jax.models.convolution import Sizes

# The right matrix is copied a block at a time, as panels of one tile's width. A panel of DEPTH rows stays
# in the first cache while HEIGHT rows of the left matrix pass it, and a block of PACKED floats in the second.
HEIGHT, DEPTH, PACKED = 960, 256, 2**16
_LIST = 2 * HEIGHT  # words


@helper
def _group(lines: Any, count: int, width: int, rows: Any, groups: Any) -> int:
    """Lists the rows so that equal masks are together, and each group's mask and end. Counts the groups."""
    done = found = 0
    for first in range(count):
        mask = lines[2 * first + 1]
        if mask < 0:
            continue
        for row in range(first, count):
            if lines[2 * row + 1] == mask:
                rows[2 * done], rows[2 * done + 1], lines[2 * row + 1] = lines[2 * row], row * width, -1
                done += 1
        groups[2 * found], groups[2 * found + 1] = mask, done
        found += 1
    return found


@helper
def _pack(right: Any, rows: Any, depth: int, step: int, panels: Any, count: int, pitch: int, to: Any) -> None:
    """Copies `count` panels, with rows of `pitch` floats. In `right`, their columns lie `step` apart."""
    for start in range(0, depth, 16):
        stop = min(start + 16, depth)
        for panel in range(count):
            columns, _, offset, _ = head(skip(panels, 4 * panel), 4)
            source, target = skip(right, offset), skip(to, panel * depth * pitch)
            if step > 1:
                for column in range(columns):
                    for row in range(start, stop):
                        target[row * pitch + column] = source[rows[2 * row] + column * step]
                continue
            for row in range(start, stop):
                for at in range(0, pitch, LANES):
                    piece = load(source, rows[2 * row] + at, columns - at, LANES)
                    store(target, row * pitch + at, LANES, piece)


@Kernel
def _product(item: int, items: int, numbers: Any, tables: Any, arrays: Any, scratch: Any) -> int:
    height, depth, width, panel_count, row_blocks, panel_blocks, parts, pitch, step = head(numbers, 9)
    row_table, column_table, right_table, panels = head(tables, 4)
    left, right, out = head(arrays, 3)
    lines, rows, groups = scratch, skip(scratch, _LIST), skip(scratch, 2 * _LIST)
    terms, packed = skip(scratch, 3 * _LIST), floats(skip(scratch, 4 * _LIST))

    part, blocks = item // panel_blocks // row_blocks, -(-depth // (parts * DEPTH))
    top, bottom = share(-(-height // ROWS), item // panel_blocks % row_blocks, row_blocks)
    top, bottom = top * ROWS, min(bottom * ROWS, height)
    first, last = share(panel_count, item % panel_blocks, panel_blocks)
    panels, out = skip(panels, 4 * first), skip(out, (part * height + top) * width)
    expand(row_table, top, bottom - top, lines)
    group_count = _group(lines, bottom - top, width, rows, groups)

    for block in range(blocks):
        start, stop = share(depth, part * blocks + block, parts * blocks)
        expand(right_table, start, stop - start, lines)
        _pack(right, lines, stop - start, step, panels, last - first, pitch, packed)
        expand(column_table, start, stop - start, lines)
        begin, adding = 0, block > 0
        for group in range(group_count):
            mask, end = head(skip(groups, 2 * group), 2)
            kept = select(lines, stop - start, mask, pitch, terms, skip(terms, 1))
            for panel in range(last - first if kept or not adding else 0):
                columns, shift, _, column = head(skip(panels, 4 * panel), 4)
                factors = skip(left, shift), skip(packed, panel * (stop - start) * pitch)
                strip(
                    factors,
                    skip(rows, 2 * begin),
                    end - begin,
                    terms,
                    kept,
                    skip(out, column),
                    columns,
                    adding,
                )
            begin = end
    return 0


def gathered_product(
    array: Array, rows: Lines, columns: Lines, right: Array, shape: Sizes, groups: int, turned: bool = False
) -> Array:
    """`right` and the result, of `shape`, count as matrices whose columns are their last axis.

    Each group of those columns reads its own channels of `array`. If `turned`, `right` is a kernel whose
    inputs and outputs change places within each group.
    """
    height, depth, width, run = rows.size, columns.size, shape[-1], len(columns.axes[-1])
    each, channels, row = width // groups, array.shape[-1] // groups, right.shape[-1]
    if turned:
        right_rows, group_step, step = [evenly(depth // run, each * row), evenly(run, 1)], channels, row
    else:
        right_rows, group_step, step = [evenly(depth // run, run * row), evenly(run, row)], each, 1
    panels = [  # each one's columns, and its offsets in `array`, `right` and the result
        (min(WIDE, each - at), group * channels, group * group_step + at * step, group * each + at)
        for group in range(groups)
        for at in range(0, each, WIDE)
    ]
    pitch = WIDE if each > LANES else LANES
    cuts = _cut(height, depth, width, len(panels), PACKED // (pitch * min(depth, DEPTH)))
    parts = cuts[-1]
    (out,) = _product(
        array,
        right,
        shapes=[(parts, *shape) if parts > 1 else shape],
        numbers=(height, depth, width, len(panels), *cuts, pitch, step),
        tables=(rows.table(), columns.table(), Lines(right_rows).table(), panels),
        items=int(np.prod(cuts)),
        scratch=4 * _LIST + PACKED // 2,
    )
    return add_up(out) if parts > 1 else out


def _cut(height: int, depth: int, width: int, panels: int, fitting: int) -> tuple[int, int, int]:
    """Into how many shares the rows, the panels and the sum are cut: blocks, and enough for all cores."""
    row_blocks, panel_blocks = -(-height // HEIGHT), -(-panels // fitting)
    wanted = item_count(height * depth * -(-width // LANES))
    parts = max(1, min(-(-wanted // (row_blocks * panel_blocks)), depth // (8 * DEPTH)))
    panel_blocks = max(panel_blocks, min(panels, -(-wanted // (row_blocks * parts))))
    row_blocks = max(row_blocks, min(-(-height // (8 * ROWS)), -(-wanted // (panel_blocks * parts))))
    return row_blocks, panel_blocks, parts
