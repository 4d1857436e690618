"""Which frames of a clip a network sees."""

import numpy as np
from jaxtyping import Float, Int


def positions(
    length: int | Int[np.ndarray, "*clips 1"], count: int, warp: Float[np.ndarray, "*clips 3"] | None = None
) -> Float[np.ndarray, "*clips count"]:
    """`count` evenly spaced positions in a clip of `length` frames.

    `warp` holds, as shares of the clip, how far its start and its end move, and how much time bends between.
    """
    progress = (np.arange(count) + 0.5) / count
    if warp is not None:
        start, end, bend = warp[..., :1], warp[..., 1:2], warp[..., 2:]
        progress = start + (1 + end - start) * (progress + bend * np.sin(np.pi * progress))
    return np.minimum(np.maximum(progress * length - 0.5, 0), length - 1)


def resample(
    length: int, count: int, jitter: float = 0.0, rng: np.random.Generator | None = None
) -> Float[np.ndarray, " count"]:
    """As `positions`. With `rng`, time is warped by up to `jitter` of the clip."""
    return positions(length, count, None if rng is None else rng.uniform(-jitter, jitter, 3))


def nearest(
    length: int, count: int, jitter: float = 0.0, rng: np.random.Generator | None = None
) -> Int[np.ndarray, " count"]:
    """The frames nearest to the positions of `resample`."""
    return np.rint(resample(length, count, jitter, rng)).astype(int)


def snippets(
    length: int, count: int, stack: int, rng: np.random.Generator | None = None
) -> Int[np.ndarray, "count stack"]:
    """`stack` consecutive frames from each of `count` equal segments: anywhere in it, or at its middle."""
    offsets = 0.5 if rng is None else rng.random(count)
    starts = ((np.arange(count) + offsets) * max(length - stack + 1, 1) / count).astype(int)
    return np.minimum(starts[:, None] + np.arange(stack), length - 1)
