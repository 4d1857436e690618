"""Asynchronous Orbax checkpoints of a training state."""

from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp

from gesture_jax.training.step import State


class Checkpoints:
    """Keeps the latest complete checkpoint. Use it under `contextlib.closing`, which awaits the last save."""

    def __init__(self, folder: Path) -> None:
        self._checkpointer = ocp.training.Checkpointer(
            folder.absolute(),
            save_decision_policy=ocp.training.save_decision_policies.FixedIntervalPolicy(1),
            preservation_policy=ocp.training.preservation_policies.LatestN(1),  # type: ignore[arg-type]
            cleanup_tmp_directories=True,
        )

    @property
    def latest_step(self) -> int:
        latest = self._checkpointer.latest
        return latest.step if latest else 0

    def save(self, step: int, state: State) -> None:
        self._checkpointer.save_async(step, state._asdict(), force=True)

    def restore(self, shapes: State, shardings: State) -> State:
        """The latest state, laid out by `shardings` whatever devices saved it."""

        def placed(array: Any, sharding: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)

        abstract = jax.tree.map(placed, shapes, shardings)._asdict()
        return State(**self._checkpointer.load(abstract_state=abstract))

    def close(self) -> None:
        self._checkpointer.close()
