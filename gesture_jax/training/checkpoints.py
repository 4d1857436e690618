"""Orbax checkpoints of a training state, written in the background.

The first host alone reads and writes them, so the hosts need no common disk.
Orbax does not notice changed bytes in its arrays, so each checkpoint lists the checksums of its files.
"""

import hashlib
import json
import logging
import shutil
import tarfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import flags
from orbax.checkpoint import v1 as ocp

from gesture_jax.errors import UserError
from gesture_jax.runtime import disk, hosts, paths
from gesture_jax.training.sharding import place
from gesture_jax.training.step import State

log = logging.getLogger(__name__)

CHECKSUMS = "CHECKSUMS.json"  # first in an archive, so that one that is cut short still has it
SAVE_AFTER = 60  # seconds from the end of a save. A Spot VM may get too little notice for a last one.


def _stored(state: State) -> dict[str, Any]:
    """All but the step, which is the checkpoint's name."""
    return {name: tree for name, tree in state._asdict().items() if name != "step"}


def _archive(folder: Path) -> Path:
    """An object store cannot rename a folder, so there a checkpoint is one file, replaced whole."""
    return folder.with_suffix(".tar")


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    paths.remove(_archive(folder))


def _checksums(checkpoint: Path) -> dict[str, str]:
    found = {}
    for path in sorted(filter(Path.is_file, checkpoint.rglob("*"))):
        with path.open("rb") as file:
            found[path.relative_to(checkpoint).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _verify(checkpoint: Path) -> None:
    """Raises ValueError if it is damaged. Those of release 0.1 have no checksums."""
    if not (found := _checksums(checkpoint)):
        raise ValueError("it is empty")
    if CHECKSUMS in found:
        for name, expected in json.loads((checkpoint / CHECKSUMS).read_bytes()).items():
            if found.get(name) != expected:
                raise ValueError(f"{name} is missing or has changed")


def _checkpointer(folder: Path) -> ocp.training.Checkpointer:
    """One that involves no other host. `ocp.save` would wait for them all."""
    context = ocp.Context()
    if hosts.count() > 1:
        # Without this, parts of Orbax go by `jax.process_index()`, which on a pod is not `hosts.index()`.
        flags.FLAGS["experimental_orbax_use_distributed_process_id"].value = True
        flags.FLAGS.mark_as_parsed()
        context.multiprocessing.active_processes = {0}
    folder.mkdir(parents=True, exist_ok=True)
    return ocp.training.Checkpointer(folder, context=context)


class Checkpoints:
    """Keeps the latest complete checkpoint. Use it under `contextlib.closing`, which awaits the last save."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future | None = None
        self._saved_at = time.monotonic()
        self.latest_step: int = hosts.from_first(self._open)

    def _open(self) -> int:
        try:
            if paths.url(self._folder):
                shutil.rmtree(self._folder, ignore_errors=True)
                if _archive(self._folder).exists():
                    with tarfile.open(_archive(self._folder)) as archive:
                        archive.extractall(self._folder, filter="data")
            if step := max(self._steps(), default=0):
                _verify(self._folder / str(step))
        except (ValueError, tarfile.TarError) as error:
            name, reason = paths.shown(self._folder), str(error).partition("\n")[0]
            log.warning("The checkpoint in %s is damaged (%s), so training starts again.", name, reason)
            discard(self._folder)
            return 0
        return step

    def _steps(self) -> list[int]:
        return [int(entry.name) for entry in self._folder.glob("*") if entry.name.isdecimal()]

    def due(self) -> bool:
        """True on the first host, once, when the last save is `SAVE_AFTER` seconds old."""
        busy = self._writing and not self._writing.done()
        if busy or not hosts.is_first() or time.monotonic() - self._saved_at < SAVE_AFTER:
            return False
        self._saved_at = time.monotonic()
        return True

    def save(self, step: int, state: State) -> None:
        """`state` must be whole, and a copy that no later step consumes."""
        if hosts.is_first():
            self.wait()
            self._writing = self._writer.submit(self._write, step, state)

    def _write(self, step: int, state: State) -> None:
        checkpoint, staging, older = self._folder / str(step), self._folder / ".partial", self._steps()
        shutil.rmtree(staging, ignore_errors=True)  # a killed run leaves one
        try:
            with disk.writing(checkpoint):
                with _checkpointer(staging) as checkpointer:
                    checkpointer.save(step, _stored(state), force=True)
                draft = staging / str(step)
                (draft / CHECKSUMS).write_text(json.dumps(_checksums(draft)))
                disk.commit(draft, checkpoint)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        for other in older:
            shutil.rmtree(self._folder / str(other))
        if paths.url(self._folder):
            with paths.atomic(_archive(self._folder)) as partial, tarfile.open(partial, "w") as archive:
                archive.add(checkpoint, str(step))
        self._saved_at = time.monotonic()

    def restore(self, shapes: State, shardings: State) -> State:
        """The latest state, laid out by `shardings` whatever hosts and devices saved it."""
        blanks = jax.tree.map(lambda array: np.empty(array.shape, array.dtype), _stored(shapes))
        leaves = hosts.from_first(lambda: jax.tree.leaves(self._load(blanks)))
        stored = jax.tree.unflatten(jax.tree.structure(blanks), leaves)
        return place(State(**stored, step=np.int32(self.latest_step)), shardings)

    def _load(self, blanks: dict[str, Any]) -> Any:
        try:
            with _checkpointer(self._folder) as checkpointer:
                return checkpointer.load(self.latest_step, abstract_state=blanks)
        except Exception as error:  # it may be sound and only not fit this network, so it stays
            stored = _archive(self._folder) if paths.url(self._folder) else self._folder
            reason = str(error).partition("\n")[0][:200]
            raise UserError(
                f"{paths.shown(stored)} cannot be read ({reason}). Delete it to train from the start."
            ) from error

    def wait(self) -> None:
        if self._writing:
            self._writing.result()

    def close(self) -> None:
        self._writer.shutdown()
        self.wait()
