"""The training loop of every network. It resumes from whatever checkpoint its folder holds."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from gesture_jax.errors import UserError
from gesture_jax.training.checkpoints import Checkpoints
from gesture_jax.training.progress import Progress
from gesture_jax.training.schedule import Schedule
from gesture_jax.training.sharding import batch_sharding, state_sharding
from gesture_jax.training.step import Batch, Metrics, State, Task, make_optimizer

log = logging.getLogger(__name__)

Variables = dict[str, Any]

MAX_LOG_EVERY = 50  # steps; shorter runs are logged a hundred times
LOGS_PER_CHECKPOINT = 20


@lru_cache(maxsize=16)
def compile_task(task: Task, example: jax.ShapeDtypeStruct, mesh: Mesh) -> tuple[Any, Any, State, State]:
    """The jitted initialiser and step, and the state's shapes and shardings."""

    def init(seed: int) -> State:
        return task.init(jax.random.key(seed), jnp.zeros(example.shape, example.dtype))

    shapes = jax.eval_shape(init, 0)
    shardings = state_sharding(shapes, mesh)
    update = jax.jit(task.update, out_shardings=(shardings, None), donate_argnums=0)
    # The initialiser runs once, and optimising it for a CPU takes far longer than that.
    hasty = {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else None
    return jax.jit(init, out_shardings=shardings, compiler_options=hasty), update, shapes, shardings


def _all_finite(tree: Any) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(tree)))


@dataclass(frozen=True, kw_only=True)
class Training:
    model: Any
    objective: Callable[[Any, Batch], Metrics]
    example: jax.ShapeDtypeStruct  # one input, without the batch dimension
    batches: Callable[[int, int], Iterator[Batch]]  # from the batch size and the first step
    schedule: Schedule
    steps: int
    seed: int
    mesh: Mesh
    warm_start: Callable[[Variables], Variables] | None = None  # replaces the random initial variables

    def run(self, folder: Path, title: str) -> Variables:
        """Trains to the last step and returns the variables."""
        schedule, steps = self.schedule, self.steps
        batch_size, passes = schedule.split_batch(self.mesh.size)
        if batch_size != schedule.batch_size:
            log.info("Rounding the batch from %d to %d to divide it evenly", schedule.batch_size, batch_size)
        optimizer = make_optimizer(
            schedule.optimizer, schedule.weight_decay, schedule.clip_norm, schedule.plateau_window(steps)
        )
        task = Task(self.model, self.objective, optimizer, passes)
        init, update, shapes, shardings = compile_task(task, self.example, self.mesh)
        log_every = int(np.clip(steps // 100, 1, MAX_LOG_EVERY))

        with closing(Checkpoints(folder / "checkpoints")) as checkpoints:
            if first := checkpoints.latest_step:
                log.info("Resuming %s at step %d", title, first)
                state = checkpoints.restore(shapes, shardings)
            else:
                state = self._start(init(self.seed), shardings)
            with closing(Progress(folder, title, first, steps, batch_size)) as progress:
                window = []
                for step, batch in zip(range(first, steps), self.batches(batch_size, first), strict=False):
                    rate, done = schedule.rate(step, steps), step + 1
                    batch = jax.device_put(batch, batch_sharding(self.mesh))
                    state, metrics = update(state, batch, self.seed, step, rate)
                    window.append(metrics)
                    # Stay two steps ahead of the device: enough to keep it busy, in bounded memory.
                    jax.block_until_ready(window[-3:-2])
                    if done % log_every and done < steps:
                        continue
                    means = jax.tree.map(lambda *values: float(np.mean(values)), *jax.device_get(window))
                    window.clear()
                    due = done % (log_every * LOGS_PER_CHECKPOINT) == 0 or done == steps
                    if not np.isfinite(means["loss"]) or (due and not _all_finite(state.variables)):
                        raise UserError(
                            f"Training {title} diverged by step {done}: its loss or weights are not finite. "
                            f"Any checkpoint from before that is kept in {folder / 'checkpoints'}. "
                            "Try a lower learning rate, in a new work directory."
                        )
                    progress.record(done, means | {"learning_rate": rate})
                    if due:
                        progress.save()
                    if due and done < steps:
                        checkpoints.save(done, state)
        return jax.device_get(state.variables)

    def _start(self, state: State, shardings: State) -> State:
        if self.warm_start is None:
            return state
        buffers = self.warm_start(jax.device_get(state.variables))
        return jax.device_put(state._replace(params=buffers.pop("params"), buffers=buffers), shardings)
