"""Orbax checkpoints of a training state, written in the background.

The first host alone reads and writes them, so the hosts need no common disk.
"""

import shutil
import tarfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from gesture_jax.runtime import hosts, paths
from gesture_jax.training.sharding import place
from gesture_jax.training.step import State


def _stored(state: State) -> dict[str, Any]:
    """All but the step, which is the checkpoint's name."""
    return {name: tree for name, tree in state._asdict().items() if name != "step"}


def _archive(folder: Path) -> Path:
    """An object store cannot rename a folder, so there a checkpoint is one file, replaced whole."""
    return folder.with_suffix(".tar")


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    paths.remove(_archive(folder))


class Checkpoints:
    """Keeps the latest complete checkpoint. Use it under `contextlib.closing`, which awaits the last save."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future | None = None
        self.latest_step: int = hosts.from_first(self._open)

    def _open(self) -> int:
        if paths.url(self._folder):
            shutil.rmtree(self._folder, ignore_errors=True)
            if _archive(self._folder).exists():
                with tarfile.open(_archive(self._folder)) as archive:
                    archive.extractall(self._folder, filter="data")
        context = ocp.Context()
        if hosts.count() > 1:
            context.multiprocessing.active_processes = {0}
        self._folder.mkdir(parents=True, exist_ok=True)
        self._checkpointer = ocp.training.Checkpointer(
            self._folder,
            context=context,
            save_decision_policy=ocp.training.save_decision_policies.FixedIntervalPolicy(1),
            preservation_policy=ocp.training.preservation_policies.LatestN(1),  # type: ignore[arg-type]
            cleanup_tmp_directories=True,
        )
        latest = self._checkpointer.latest
        return latest.step if latest else 0

    def save(self, step: int, state: State) -> None:
        """`state` must be whole, and a copy that no later step consumes."""
        if hosts.is_first():
            self.wait()
            response = self._checkpointer.save_async(step, _stored(state), force=True)
            self._writing = self._writer.submit(self._publish, step, response)

    def _publish(self, step: int, response: Any) -> None:
        response.result()
        if paths.url(self._folder):
            with paths.atomic(_archive(self._folder)) as partial, tarfile.open(partial, "w") as archive:
                archive.add(self._folder / str(step), str(step))

    def restore(self, shapes: State, shardings: State) -> State:
        """The latest state, laid out by `shardings` whatever hosts and devices saved it."""
        blanks = jax.tree.map(lambda array: np.empty(array.shape, array.dtype), _stored(shapes))
        leaves = hosts.from_first(lambda: jax.tree.leaves(self._checkpointer.load(abstract_state=blanks)))
        stored = jax.tree.unflatten(jax.tree.structure(blanks), leaves)
        return place(State(**stored, step=np.int32(self.latest_step)), shardings)

    def wait(self) -> None:
        if self._writing:
            self._writing.result()

    def close(self) -> None:
        self.wait()
        self._writer.shutdown()
        if hosts.is_first():
            self._checkpointer.close()
