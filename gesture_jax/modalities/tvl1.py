"""TV-L1 optical flow (Zach, Pock and Bischof, 2007) in JAX, with the settings of OpenCV's DualTVL1.

The flow minimises its own total variation plus the L1 error of brightness constancy. It is solved from coarse
to fine, and at each scale the error is linearised several times ("warps") about the flow so far.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jax import Array, lax
from jaxtyping import Float, Float32, UInt8

from gesture_jax.runtime.cores import usable_cores

DATA_WEIGHT = 0.15  # lambda
COUPLING = 0.3  # theta
TIME_STEP = 0.25  # tau
TOLERANCE = 0.01  # a warp ends once an iteration moves the flow by fewer pixels than this (RMS)
SCALES, SCALE_STEP, SMALLEST_SIDE = 5, 0.8, 16
WARPS = 5
ROUNDS, ITERATIONS = 10, 30  # the most rounds in a warp, and iterations in a round

WORKING_PIXELS = 2**22  # of all the pairs that are solved at once; bounds the memory
LARGEST_BATCH = 32

Image = Float[Array, "height width"]
Images = Float[Array, "image height width"]
Field = Float[Array, "2 height width"]  # x, then y
X, Y = -1, -2  # their axes


def tvl1(frames: UInt8[np.ndarray, "time height width"]) -> Float32[np.ndarray, "pair height width 2"]:
    """The (x, y) displacement in pixels from each grey frame to the next. Compiles once per frame size."""
    if frames.ndim != 3 or len(frames) < 2 or frames.size == 0 or frames.dtype != np.uint8:
        raise ValueError(f"TV-L1 needs two or more grey uint8 frames, not {frames.dtype} {frames.shape}")
    time, height, width = frames.shape
    batch, threads = _schedule(height * width)
    flow = np.empty((time - 1, height, width, 2), np.float32)

    def solve(start: int) -> None:
        window = frames.take(range(start, start + batch + 1), axis=0, mode="clip")  # the last frame repeats
        flow[start : start + batch] = np.asarray(_batch_flow(window))[: len(flow) - start]

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(solve, range(0, len(flow), batch)))
    return flow


def _schedule(pixels: int) -> tuple[int, int]:
    """Pairs per batch, and batches at once. A CPU is fastest with one pair in each core's cache."""
    pairs = max(1, WORKING_PIXELS // pixels)
    if jax.default_backend() != "cpu":
        return min(pairs, LARGEST_BATCH), 1
    return 1, min(pairs, usable_cores())


@jax.jit
def _batch_flow(frames: UInt8[Array, "time height width"]) -> Float[Array, "pair height width 2"]:
    pairs = jnp.stack([frames[:-1], frames[1:]], axis=1, dtype=jnp.float32)
    # Under vmap a pair that has converged stands still while the rest go on. A lone pair needs no such mask.
    flow = jax.vmap(_pair_flow)(pairs) if len(pairs) > 1 else _pair_flow(pairs[0])[None]
    return rearrange(flow, "pair xy h w -> pair h w xy")


def _pair_flow(pair: Float[Array, "2 height width"]) -> Field:
    pyramid = [pair]
    while len(pyramid) < SCALES and round(SCALE_STEP * min(pyramid[-1].shape[1:])) >= SMALLEST_SIDE:
        pyramid.append(_shrink(pyramid[-1]))
    flow = jnp.zeros_like(pyramid[-1])
    for images in reversed(pyramid):
        flow = _refine(images[0], images[1], jax.image.resize(flow, images.shape, "linear") / SCALE_STEP)
    return flow


class _State(NamedTuple):
    flow: Field
    dual_x: Field  # the dual variables of the flow's derivatives along x and y
    dual_y: Field
    change: Float[Array, ""]  # how far the last iteration moved the flow


def _refine(first: Image, second: Image, flow: Field) -> Field:
    """Improves the flow at one scale."""
    gradient = [(_neighbour(second, 1, axis) - _neighbour(second, -1, axis)) / 2 for axis in (X, Y)]
    unsettled = jnp.float32(jnp.inf)

    def warp(_: int, state: _State) -> _State:
        warped, *slopes = _sample(jnp.stack([second, *gradient]), state.flow)
        slope = jnp.stack(slopes)
        iterate = partial(_iterate, slope, warped - first - _dot(slope, state.flow))

        def one_round(state: _State) -> _State:
            return _until_settled(iterate, state._replace(flow=_median(state.flow)), ITERATIONS)

        return _until_settled(one_round, state._replace(change=unsettled), ROUNDS)

    return lax.fori_loop(
        0, WARPS, warp, _State(flow, jnp.zeros_like(flow), jnp.zeros_like(flow), unsettled)
    ).flow


def _until_settled(step: Callable[[_State], _State], state: _State, limit: int) -> _State:
    return lax.while_loop(
        lambda carry: (carry[0].change > TOLERANCE) & (carry[1] < limit),
        lambda carry: (step(carry[0]), carry[1] + 1),
        (state, 0),
    )[0]


def _iterate(slope: Field, offset: Image, state: _State) -> _State:
    """One primal and one dual step, where the brightness error is `offset + slope . flow`."""
    flow, dual_x, dual_y, _ = state
    limit = DATA_WEIGHT * COUPLING
    pull = jnp.clip((offset + _dot(slope, flow)) / (_dot(slope, slope) + 1e-9), -limit, limit)
    flow += COUPLING * (_backward_difference(dual_x, X) + _backward_difference(dual_y, Y)) - pull * slope

    dx, dy = (TIME_STEP / COUPLING * (_neighbour(flow, 1, axis) - flow) for axis in (X, Y))
    damping = 1 / (1 + jnp.sqrt(dx**2 + dy**2))
    moved = flow - state.flow
    return _State(flow, (dual_x + dx) * damping, (dual_y + dy) * damping, jnp.sqrt(_dot(moved, moved).mean()))


def _dot(a: Field, b: Field) -> Image:
    return a[0] * b[0] + a[1] * b[1]


def _neighbour(images: Array, step: int, axis: int) -> Array:
    """Each pixel's neighbour `step` along an axis, with the edge repeated."""
    padding = [(0, 0)] * images.ndim
    padding[axis] = (max(-step, 0), max(step, 0))
    start = max(step, 0)
    return lax.slice_in_dim(jnp.pad(images, padding, "edge"), start, start + images.shape[axis], axis=axis)


def _backward_difference(images: Images, axis: int) -> Images:
    """Each pixel minus the one before it, with zero before the first."""
    padding = [(0, 0, 0)] * images.ndim
    padding[axis] = (1, -1, 0)
    return images - lax.pad(images, jnp.float32(0), padding)


def _shrink(images: Images) -> Images:
    """The next scale. The factor is exactly SCALE_STEP, however the size is rounded."""
    shape = (len(images), *(round(SCALE_STEP * side) for side in images.shape[1:]))
    scale, shift = jnp.full(2, SCALE_STEP, jnp.float32), jnp.zeros(2, jnp.float32)
    return jax.image.scale_and_translate(images, shape, (1, 2), scale, shift, "linear", antialias=False)


def _sample(images: Images, flow: Field) -> list[Image]:
    """Each image where the flow points: bicubic, and zero outside the frame."""
    _, height, width = images.shape
    margin = 4  # holds all four taps of a point that is too far out to touch the frame
    stride = width + 2 * margin
    x = jnp.clip(jnp.arange(width) + flow[0], -2, width + 1) + margin
    y = jnp.clip(jnp.arange(height)[:, None] + flow[1], -2, height + 1) + margin
    index = y.astype(jnp.int32) * stride + x.astype(jnp.int32)
    across, down = _cubic_taps(x - jnp.floor(x)), _cubic_taps(y - jnp.floor(y))

    def sample(image: Image) -> Image:
        pixels = jnp.pad(image, margin).ravel()

        def at(offset: int) -> Image:
            return pixels.at[index + offset].get(mode="promise_in_bounds", wrap_negative_indices=False)

        rows = (weight * sum(w * at(row * stride + column) for column, w in across) for row, weight in down)
        return sum(rows, jnp.float32(0))

    return [sample(image) for image in images]


def _cubic_taps(fraction: Image, a: float = -0.75) -> list[tuple[int, Image]]:
    """Keys' cubic convolution, as (offset, weight)."""
    t, s = fraction, 1 - fraction
    near_t, near_s = (((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, s))
    return [(-1, a * t * s * s), (0, near_t), (1, near_s), (2, a * s * t * t)]


def _median(images: Images) -> Images:
    """The exact 5 x 5 median filter, from elementwise minima and maxima, which vectorise where sorts do not.

    Once a window's columns and then its rows are sorted, its median lies on the three middle anti-diagonals:
    it is the median of the first one's largest value, the second one's median and the third one's smallest.
    """
    _, height, width = images.shape
    padded = jnp.pad(images, ((0, 0), (2, 2), (2, 2)), "edge")
    ranks = _sorted([padded[:, row : row + height] for row in range(5)])
    window = [_sorted([rank[..., column : column + width] for column in range(5)]) for rank in ranks]
    low, middle, high = (_sorted([window[i][k - i] for i in range(5) if 0 <= k - i < 5]) for k in (3, 4, 5))
    return _sorted([low[-1], middle[2], high[0]])[1]


def _sorted(arrays: Sequence[Array]) -> list[Array]:
    """Sorts elementwise across a few arrays, by odd-even transposition."""
    values = list(arrays)
    for sweep in range(len(values)):
        for i in range(sweep % 2, len(values) - 1, 2):
            values[i : i + 2] = lax.min(values[i], values[i + 1]), lax.max(values[i], values[i + 1])
    return values
