"""How long, how fast and with which optimiser a network trains."""

import math
from dataclasses import dataclass
from typing import Literal

from gesture_jax.limits import Amount, Count, Positive, Share, Whole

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
    steps: Whole = 0  # if set, replaces `epochs` and `min_steps`
    passes: Count = 1  # a single device takes a batch in this many parts, to save memory
    weight_decay: Amount = 0.0
    clip_norm: Amount = 0.0  # 0 leaves gradients as they are
    label_smoothing: Share = 0.0

    def total_steps(self, clips: int) -> int:
        return self.steps or max(self.min_steps, math.ceil(self.epochs * clips / self.batch_size))

    def split_batch(self, devices: int) -> tuple[int, int]:
        """The batch size, rounded up to divide evenly, and the passes that it takes on `devices`."""
        passes = min(math.ceil(self.passes / devices), self.batch_size)
        return self.batch_size + -self.batch_size % (passes * devices), passes

    def rate(self, step: int, steps: int) -> float:
        """The learning rate of step `step`, counted from 0. The optimiser itself lowers it on a plateau."""
        progress = (step + 0.5) / steps
        if self.decay == "step":
            return self.learning_rate * 0.1 ** int(PHASES * progress)
        if self.decay == "cosine":
            falling = max(progress - WARMUP, 0) / (1 - WARMUP)
            return self.learning_rate * min(progress / WARMUP, (1 + math.cos(math.pi * falling)) / 2)
        return self.learning_rate

    def plateau_window(self, steps: int) -> int:
        """How many steps' losses are averaged before each check for a plateau; 0 for no checks."""
        return math.ceil(steps / PLATEAU_CHECKS) if self.decay == "plateau" else 0
