"""How long, how fast and with which optimiser a network trains."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import jax
import jax.numpy as jnp

from gesture_jax.runtime.limits import Amount, Count, Positive, Share, Whole

WARMUP = 0.1  # the share of a cosine schedule over which the rate rises
PHASES = 4  # of a step schedule, each at a tenth of the rate before
PLATEAU_CHECKS = 40


@dataclass(frozen=True, kw_only=True)
class Schedule:
    optimizer: Literal["sgd", "adam"]
    decay: Literal["step", "cosine", "plateau"]
    learning_rate: Positive
    batch_size: Count  # over all devices
    epochs: Positive
    min_steps: Whole = 0  # so that a small dataset still gets enough updates
    min_steps_at: Whole = 0  # if set, `min_steps` is for so many clips, and follows their square root
    steps: Whole = 0  # if set, replaces `epochs` and `min_steps`
    passes: Count = 1  # a single device of 8 GiB takes a batch in this many parts; more memory needs fewer
    remat: bool = False  # computes each block's activations again for its gradients, to save memory
    weight_decay: Amount = 0.0
    clip_norm: Amount = 0.0  # 0 leaves gradients as they are
    label_smoothing: Share = 0.0

    def total_steps(self, clips: int) -> int:
        least = self.min_steps * (math.sqrt(clips / self.min_steps_at) if self.min_steps_at else 1)
        return self.steps or math.ceil(max(least, self.epochs * clips / self.batch_size))

    def split_batch(self, devices: int, memory_multiple: int = 1) -> tuple[int, int]:
        """The batch size, rounded up to divide evenly, and its passes. Memory is in units of 8 GiB."""
        passes = min(
            math.ceil(self.passes / (devices * memory_multiple)), math.ceil(self.batch_size / devices)
        )
        return self.batch_size + -self.batch_size % (passes * devices), passes

    def scaled(self, factor: int) -> "Schedule":
        """For a batch `factor` times as large. SGD's rate grows by as much, and Adam's by its square root."""
        rate = self.learning_rate * (factor if self.optimizer == "sgd" else math.sqrt(factor))
        return replace(
            self, learning_rate=rate, batch_size=self.batch_size * factor, passes=self.passes * factor
        )


def rate_factor(decay: str, step: jax.Array, steps: jax.Array) -> jax.Array:
    """The share of the learning rate at `step`, counted from 0. On a plateau the optimiser lowers it."""
    if decay == "step":
        return 0.1 ** ((PHASES * step + PHASES // 2) // steps)
    if decay == "cosine":
        progress = (step + 0.5) / steps
        falling = jnp.maximum(progress - WARMUP, 0) / (1 - WARMUP)
        return jnp.minimum(progress / WARMUP, (1 + jnp.cos(jnp.pi * falling)) / 2)
    return jnp.ones(())
