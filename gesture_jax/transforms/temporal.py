"""Which frames of a clip a network sees."""

import numpy as np
from jaxtyping import Float, Int


def resample(
    length: int, count: int, jitter: float = 0.0, rng: np.random.Generator | None = None
) -> Float[np.ndarray, " count"]:
    """`count` evenly spaced positions in a clip of `length` frames.

    With `rng`, each end moves by up to `jitter` of the clip, and the speed varies smoothly in between.
    """
    progress = (np.arange(count) + 0.5) / count
    if rng is not None:
        start, end, bend = rng.uniform(-jitter, jitter, 3)
        progress = start + (1 + end - start) * (progress + bend * np.sin(np.pi * progress))
    return np.clip(progress * length - 0.5, 0, length - 1)


def snippets(
    length: int, count: int, stack: int, rng: np.random.Generator | None = None
) -> Int[np.ndarray, "count stack"]:
    """`stack` consecutive frames from each of `count` equal segments: anywhere in it, or at its middle."""
    offsets = 0.5 if rng is None else rng.random(count)
    starts = ((np.arange(count) + offsets) * max(length - stack + 1, 1) / count).astype(int)
    return np.minimum(starts[:, None] + np.arange(stack), length - 1)
