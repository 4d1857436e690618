"""Runs a pretrained encoder, which is loaded and compiled once in a process."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import UInt8

from gesture_jax.models.pretrained.encoders import Encoder


def encode(encoder: Encoder, pixels: UInt8[np.ndarray, "items ... 3"], batch: int) -> np.ndarray:
    """The encoder's output for each item. The last batch is padded, so that any number needs one program."""
    run = _compiled(encoder, (batch, *pixels.shape[1:]))
    batches = np.resize(pixels, (-(-len(pixels) // batch), batch, *pixels.shape[1:]))
    return np.concatenate([run(each) for each in batches])[: len(pixels)]


@cache
def _compiled(encoder: Encoder, shape: tuple[int, ...]) -> Callable[[np.ndarray], jax.Array]:
    weights = encoder.load(shape)
    mean, std = np.array([weights.mean, weights.std], np.float32)

    @jax.jit
    def run(variables: dict, pixels: jax.Array) -> Any:
        return encoder.module.apply(variables, (pixels - mean) / std)

    return partial(run, jax.device_put(weights.variables))
