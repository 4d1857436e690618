"""One LSTM layer's walk through time, and back. Each thread takes its own clips, and waits for no other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from einops import rearrange

from gesture_jax.models.cpu.channels import power_sums
from gesture_jax.models.cpu.convolution import kernel_gradient
from gesture_jax.models.cpu.ffi import Kernel, share
from gesture_jax.models.cpu.memory import floats, head, helper, skip
from gesture_jax.models.cpu.patches import Sliding
from gesture_jax.models.cpu.strip import WIDE, strip
from gesture_jax.models.cpu.vectors import LANES, ROWS, full, load, store, where
from gesture_jax.runtime import cores

if TYPE_CHECKING:
    from collections.abc import Sequence

    from jaxtyping import Array, Float

    from gesture_jax.models.convolution import Sizes


@helper
def _tanh(x: Any) -> Any:
    """Lambert's continued fraction for half the argument, and the rule for doubling it."""
    x = where(x > 10, 10, where(x < -10, -10, x)) * 0.5
    square = x * x
    above = x * (135135 + square * (17325 + square * (378 + square)))
    below = 135135 + square * (62370 + square * (3150 + square * 28))
    return 2 * above * below / (above * above + below * below)


@helper
def _sigmoid(x: Any) -> Any:
    return 0.5 + 0.5 * _tanh(0.5 * x)


@helper
def _four(gates: Any, at: int, width: int, count: int) -> Any:
    first, second = load(gates, at, count, LANES), load(gates, at + width, count, LANES)
    return first, second, load(gates, at + 2 * width, count, LANES), load(gates, at + 3 * width, count, LANES)


@helper
def _multiply(x: Any, clips: int, apart: int, depth: int, panels: Any, width: int, scratch: Any) -> Any:
    """The product of rows of `x`, which lie `apart`, with a packed matrix. It is left in the scratch."""
    out, rows, terms = floats(scratch), skip(scratch, clips * width), skip(scratch, clips * (width + 2))
    for term in range(depth):
        terms[2 * term], terms[2 * term + 1] = term, term * WIDE
    for clip in range(clips):
        rows[2 * clip], rows[2 * clip + 1] = clip * apart, clip * width
    for column in range(0, width, WIDE):
        strip(
            (x, skip(panels, column * depth)),
            rows,
            clips,
            terms,
            depth,
            skip(out, column),
            width - column,
            False,
        )
    return out


@Kernel
def _walk(item: int, items: int, numbers: Any, tables: Any, arrays: Any, scratch: Any) -> int:
    (batch, steps, width), (panels, bias, given, hidden, cells, gates) = head(numbers, 3), head(arrays, 6)
    first, last = share(batch, item, items)
    for step in range(steps):
        before, depth = skip(hidden, (first * steps + step - 1) * width), width if step else 0
        recurring = _multiply(before, last - first, steps * width, depth, panels, 4 * width, scratch)
        for clip in range(first, last):
            for unit in range(0, width, LANES):
                row, count = (clip * steps + step) * width, width - unit
                old = _four(recurring, 4 * (clip - first) * width + unit, width, count)
                new = _four(given, 4 * row + unit, width, count)
                own = _four(bias, unit, width, count)
                write, keep = _sigmoid(old[0] + new[0] + own[0]), _sigmoid(old[1] + new[1] + own[1])
                candidate, read = _tanh(old[2] + new[2] + own[2]), _sigmoid(old[3] + new[3] + own[3])
                kept = load(cells, row - width + unit, count, LANES) if step else full(LANES, 0)
                cell = keep * kept + write * candidate
                store(cells, row + unit, count, cell)
                store(hidden, row + unit, count, read * _tanh(cell))
                for index, gate in enumerate((write, keep, candidate, read)):
                    store(gates, 4 * row + index * width + unit, count, gate)
    return 0


@Kernel
def _walk_back(item: int, items: int, numbers: Any, tables: Any, arrays: Any, scratch: Any) -> int:
    (batch, steps, width), (panels, dy, cells, gates, dgates) = head(numbers, 3), head(arrays, 5)
    first, last = share(batch, item, items)
    dcells, scratch = floats(scratch), skip(scratch, (last - first) * width)
    for step in range(steps - 1, -1, -1):
        after, depth = skip(dgates, 4 * (first * steps + step + 1) * width), 4 * width * (step < steps - 1)
        dlater = _multiply(after, last - first, 4 * steps * width, depth, panels, width, scratch)
        for clip in range(first, last):
            for unit in range(0, width, LANES):
                row, own, count = (clip * steps + step) * width, (clip - first) * width + unit, width - unit
                write, keep, candidate, read = _four(gates, 4 * row + unit, width, count)
                squashed = _tanh(load(cells, row + unit, count, LANES))
                kept = load(cells, row - width + unit, count, LANES) if step else full(LANES, 0)
                dhidden = load(dy, row + unit, count, LANES) + load(dlater, own, count, LANES)
                dcell = dhidden * read * (1 - squashed * squashed)
                dcell = dcell + load(dcells, own, count, LANES) if depth else dcell
                store(dcells, own, count, dcell * keep)
                gradients = (
                    dcell * candidate * write * (1 - write),
                    dcell * kept * keep * (1 - keep),
                    dcell * write * (1 - candidate * candidate),
                    dhidden * squashed * read * (1 - read),
                )
                for index, gradient in enumerate(gradients):
                    store(dgates, 4 * row + index * width + unit, count, gradient)
    return 0


def _run(kernel: Kernel, weights: Array, *arrays: Array, shapes: Sequence[Sizes]) -> Sequence[Array]:
    (batch, steps, _), width = shapes[0], min(weights.shape)
    weights = jnp.pad(weights, ((0, 0), (0, -weights.shape[1] % WIDE)))
    items = min(cores.usable_cores(), -(-batch // ROWS))
    return kernel(
        rearrange(weights, "depth (panel column) -> panel depth column", column=WIDE),
        *arrays,
        shapes=shapes,
        numbers=(batch, steps, width),
        items=items,
        scratch=-(-batch // items) * (4 * width + 2) + 8 * width,  # a product, its rows and its terms
    )


@jax.custom_vjp
def recur(
    given: Float[Array, "b t gates"], kernel: Float[Array, "w gates"], bias: Array
) -> Float[Array, "b t w"]:
    """The hidden states, from what each step's input adds to the gates."""
    return _forward(given, kernel, bias)[0]


def _forward(given: Array, kernel: Array, bias: Array) -> tuple[Array, tuple[Array, ...]]:
    states = (*given.shape[:2], len(kernel))
    hidden, cells, gates = _run(_walk, kernel, bias, given, shapes=[states, states, given.shape])
    return hidden, (kernel, hidden, cells, gates)


def _backward(saved: tuple[Array, ...], dy: Array) -> tuple[Array, Array, Array]:
    kernel, hidden, cells, gates = saved
    (dgates,) = _run(_walk_back, kernel.T, dy, cells, gates, shapes=[gates.shape])
    before = jnp.pad(hidden[:, :-1], ((0, 0), (1, 0), (0, 0)))
    each_step = Sliding(before.shape, (1,), (1,), ((0, 0),))
    return dgates, kernel_gradient(before, dgates, kernel.shape, each_step), power_sums(dgates)[0]


recur.defvjp(_forward, _backward)
