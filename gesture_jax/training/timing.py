"""Measures a training step and the hardware under it. It needs only what `TrainingStep` needs."""

import resource
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from gesture_jax.training.program import TrainingStep
from gesture_jax.training.sharding import place, replicated
from gesture_jax.training.step import Metrics


def seconds_each(call: Callable[[], Any], wait: Callable[[Any], Any], duration: float) -> float:
    """The mean time of calls made back to back for about `duration`. `wait` awaits a call's result."""
    calls, count, start = 0, 1, time.perf_counter()
    while True:
        for _ in range(count):
            result = call()
        wait(result)
        calls, elapsed = calls + count, time.perf_counter() - start
        if (count := min(int((duration - elapsed) * calls / elapsed), 20 * calls)) < 1:
            return elapsed / calls


class Stepper:
    """Takes a program's steps on one batch of noise."""

    def __init__(self, program: TrainingStep, classes: int) -> None:
        self.program, self.state, self.batch = program, program.init(), program.random_batch(classes)

    def trace(self) -> jax.stages.Traced:
        """With arguments placed as a real step has them, or that step would be compiled a second time."""
        hyperparameters = place(self.program.hyperparameters, replicated(self.program.mesh))
        return self.program.jitted.update.trace(self.state, self.batch, hyperparameters)

    def compile(self) -> float:
        """Traces and compiles the step, and returns the seconds that it took."""
        start = time.perf_counter()
        self.trace().lower().compile()
        return time.perf_counter() - start

    def __call__(self) -> Metrics:
        self.state, metrics = self.program(self.state, self.batch)
        return metrics

    def seconds(self, duration: float) -> float:
        return seconds_each(self, jax.block_until_ready, duration)


def matrix_rate(dtype: DTypeLike) -> float:
    """The FLOP/s of a large matrix product on one device: as fast as this machine computes."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.device_put(np.random.default_rng(0).standard_normal((side, side), np.float32).astype(dtype))
    square = jax.jit(lambda x: x @ x)
    square(matrix).block_until_ready()
    return (
        2
        * side**3
        / median(seconds_each(lambda: square(matrix), jax.block_until_ready, 0.2) for _ in range(3))
    )


def peak_memory() -> int:
    """The most bytes that this process has held on an accelerator or, without one, in main memory."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["peak_bytes_in_use"]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
