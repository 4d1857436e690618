"""The jitted training step with its arguments. It needs no dataset, and none of the input libraries.

program = TrainingStep(model=model, example=example, schedule=schedule, mesh=make_mesh())
state, batch = program.init(), program.random_batch(classes)
state, metrics = program(state, batch)
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from gesture_jax.training.schedule import Schedule
from gesture_jax.training.sharding import (
    batch_sharding,
    memory_multiple,
    place,
    replicated,
    spread,
    state_sharding,
)
from gesture_jax.training.step import (
    Batch,
    Classification,
    Hyperparameters,
    Metrics,
    Objective,
    State,
    Task,
    dropout_rate,
    with_dropout,
)


class Jitted(NamedTuple):
    init: Any
    update: Any
    shapes: State
    shardings: State


@lru_cache(maxsize=16)
def _jit(task: Task, example: jax.ShapeDtypeStruct, mesh: Mesh) -> Jitted:
    def init(seed: int) -> State:
        return task.init(jax.random.key(seed), jnp.zeros(example.shape, example.dtype))

    shapes = jax.eval_shape(init, 0)
    shardings = state_sharding(shapes, mesh)
    cpu = jax.default_backend() == "cpu"
    update = jax.jit(
        task.update,
        in_shardings=(shardings, batch_sharding(mesh), replicated(mesh)),
        out_shardings=(shardings, replicated(mesh)),
        donate_argnums=0,
        # For a CPU, XLA would drop the barriers around what is computed twice, and then compute it once.
        compiler_options={"xla_disable_hlo_passes": "cse_barrier_expander"} if cpu and task.remat else None,
    )
    # The initialiser runs once, and optimising it for a CPU takes far longer than that.
    unoptimised = {"xla_backend_optimization_level": 0} if cpu else None
    return Jitted(
        jax.jit(init, out_shardings=shardings, compiler_options=unoptimised), update, shapes, shardings
    )


@dataclass(frozen=True, kw_only=True)
class TrainingStep:
    """A `dropout` field of the model is traced, as are the fields of an objective that is a pytree."""

    model: nn.Module
    example: jax.ShapeDtypeStruct  # one input, without the batch dimension
    schedule: Schedule
    mesh: Mesh
    objective: Objective | None = None  # by default, cross-entropy with the schedule's label smoothing
    steps: int = 1000
    seed: int = 0

    @cached_property
    def batch_size(self) -> int:
        """The schedule's, rounded up to divide over the devices."""
        return self.schedule.split_batch(self.mesh.size, memory_multiple(self.mesh))[0]

    @property
    def passes(self) -> int:
        return self.schedule.split_batch(self.mesh.size, memory_multiple(self.mesh))[1]

    @property
    def device_batch(self) -> int:
        """How many examples a device takes at a time."""
        return self.batch_size // (self.passes * self.mesh.size)

    @property
    def task(self) -> Task:
        model, schedule = with_dropout(self.model, 0.0), self.schedule
        return Task(model, schedule.optimizer, schedule.decay, self.passes, schedule.remat)

    @cached_property
    def jitted(self) -> Jitted:
        return _jit(self.task, self.example, self.mesh)

    @property
    def hyperparameters(self) -> Hyperparameters:
        schedule = self.schedule
        objective = self.objective or Classification(schedule.label_smoothing)
        if jax.tree_util.all_leaves([objective]):
            objective = jax.tree_util.Partial(objective)
        numbers = Hyperparameters(
            objective,
            learning_rate=schedule.learning_rate,
            weight_decay=schedule.weight_decay,
            clip_norm=schedule.clip_norm or None,
            dropout=dropout_rate(self.model),
        )
        return jax.tree.map(np.float32, numbers)._replace(
            seed=np.int32(self.seed), steps=np.int32(self.steps)
        )

    @cached_property
    def _placed_hyperparameters(self) -> Hyperparameters:
        """They stay on the devices, as the step count does, so a step transfers nothing but its batch."""
        return place(self.hyperparameters, replicated(self.mesh))

    def init(self) -> State:
        return self.jitted.init(self.seed)

    def __call__(self, state: State, batch: Batch) -> tuple[State, Metrics]:
        """One step. It consumes `state`."""
        return self.jitted.update(state, batch, self._placed_hyperparameters)

    @property
    def batch_shapes(self) -> Batch:
        """Of a classifier's batch."""
        inputs = jax.ShapeDtypeStruct((self.batch_size, *self.example.shape), self.example.dtype)
        return {"input": inputs, "label": jax.ShapeDtypeStruct((self.batch_size,), np.int32)}

    def random_batch(self, classes: int) -> Batch:
        """A classifier's batch of noise, on the devices."""
        rng, inputs = np.random.default_rng(self.seed), self.batch_shapes["input"]
        noise = rng.integers(256, size=inputs.shape, dtype=np.uint8)
        batch = {
            "input": noise if inputs.dtype == np.uint8 else (noise / 128 - 1).astype(inputs.dtype),
            "label": rng.integers(classes, size=self.batch_size, dtype=np.int32),
        }
        return spread(batch, self.mesh, self.batch_size)

    def trace(self, batch: Batch | None = None) -> jax.stages.Traced:
        """The step, ready to `lower`. It takes no device memory, and the mesh may be an `AbstractMesh`."""
        state = jax.tree.map(lambda x, s: x.update(sharding=s), self.jitted.shapes, self.jitted.shardings)
        return self.jitted.update.trace(state, batch or self.batch_shapes, self.hyperparameters)
