"""The training loop of every network. It resumes from whatever checkpoint its folder holds."""

import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from gesture_jax import job
from gesture_jax.errors import UserError
from gesture_jax.formats.weights import load_tree, save_tree
from gesture_jax.runtime import hosts, paths
from gesture_jax.training.checkpoints import Checkpoints, discard
from gesture_jax.training.program import TrainingStep
from gesture_jax.training.progress import Progress
from gesture_jax.training.sharding import fetch, place, replicated, spread
from gesture_jax.training.step import Batch, Metrics, State, Variables

log = logging.getLogger(__name__)

# Gets the share of the steps done, and a way to get the variables, which all hosts use or none. It may raise.
Watch = Callable[[float, Callable[[], Variables]], None]

WEIGHTS = "weights.safetensors"
MAX_LOG_EVERY = 50  # steps; shorter runs are logged a hundred times
LOGS_PER_CHECKPOINT = 20
AHEAD = 2  # steps that the host may be ahead of the device: enough to keep it busy, in bounded memory
PROFILED = 5  # steps, after as many to warm up


class _Step(NamedTuple):
    done: int
    state: State
    metrics: Metrics
    starved: float  # seconds spent waiting for the batch, if the device ran out of work meanwhile


class _Wish(IntEnum):
    """What a host wants after a step. Each includes those before it."""

    CONTINUE = 0
    SAVE = 1
    STOP = 2


class _Vote:
    """Tells all hosts at the same step the strongest wish among them, without making them wait."""

    def __init__(self, mesh: Mesh) -> None:
        self._ballots = [spread(np.full(mesh.size, wish, np.int32), mesh, mesh.size) for wish in _Wish]
        self._strongest = jax.jit(jnp.max, out_shardings=replicated(mesh))
        self._counting: deque[jax.Array] = deque()

    def __call__(self, wish: _Wish) -> _Wish:
        self._counting.append(self._strongest(self._ballots[wish]))
        return _Wish(int(self._counting.popleft())) if len(self._counting) > AHEAD else _Wish.CONTINUE


@dataclass(frozen=True, kw_only=True)
class Training(TrainingStep):
    """All hosts call its methods together, and get the same results. Only the first touches `folder`."""

    # From the batch size and the first step. A host need only give the `local_rows` of each batch.
    batches: Callable[[int, int], Iterator[Batch]]
    warm_start: Callable[[Variables], Variables] | None = None  # replaces the random initial variables
    watch: Watch | None = None  # is called at each logged step but the last
    profile: bool = False  # writes a profiler trace of a few steps

    def weights(self, folder: Path, title: str) -> Variables:
        """The trained variables, which are made once and kept in `folder`."""

        def keep(variables: Variables) -> None:
            save_tree(folder / WEIGHTS, variables)
            discard(folder / "checkpoints")

        if hosts.from_first((folder / WEIGHTS).exists):
            # The scores beside the weights were made with them, so they must go too.
            advice = f"Restore it, or delete the folder {paths.shown(folder)} to train that network again."
            return hosts.from_first(lambda: load_tree(folder / WEIGHTS, advice))
        return self.run(folder, title, keep)

    def run(self, folder: Path, title: str, keep: Callable[[Variables], object] = id) -> Variables:
        """Trains to the last step and returns the variables. No preemption comes before `keep` has them."""
        if self.batch_size != self.schedule.batch_size:
            asked = self.schedule.batch_size
            log.info("Rounding the batch from %d to %d to divide it evenly", asked, self.batch_size)
        with ExitStack() as stack:
            checkpoints = stack.enter_context(closing(Checkpoints(folder / "checkpoints")))
            if first := checkpoints.latest_step:
                log.info("Resuming %s at step %d", title, first)
            state = checkpoints.restore(self.jitted.shapes, self.jitted.shardings) if first else self._start()
            progress = stack.enter_context(
                closing(Progress(folder, title, first, self.steps, self.batch_size))
            )
            steps = stack.enter_context(closing(self._steps(state, first, folder)))
            compiled = next(steps)  # this may take minutes, in which there is nothing to save
            with job.saving_first():
                state = self._follow(chain([compiled], steps), checkpoints, progress, folder, title)
                stack.close()
                if state.step < self.steps:
                    log.info("Saved %s at step %d", title, state.step)
                elif hosts.is_first():
                    keep(state.variables)
        return state.variables

    def _start(self) -> State:
        state, warm_start = self.init(), self.warm_start
        if warm_start is None:
            return state
        fresh = fetch(state.variables)
        buffers = hosts.from_first(lambda: jax.tree.map(np.asarray, warm_start(fresh)))
        params, shardings = buffers.pop("params"), self.jitted.shardings
        return state._replace(
            params=place(params, shardings.params), buffers=place(buffers, shardings.buffers)
        )

    def _steps(self, state: State, first: int, folder: Path) -> Generator[_Step]:
        """Starts each step, and yields it while it may still be running."""
        batches, several = iter(self.batches(self.batch_size, first)), hosts.count() > 1
        profiled = range(first, self.steps)[: 2 * PROFILED][-PROFILED:]
        losses: deque[Any] = deque(maxlen=AHEAD + 1)
        with ExitStack() as profiler:
            for step in range(first, self.steps):
                if self.profile and step == profiled.start and hosts.is_first():
                    profiler.callback(paths.push, folder / "profile")
                    profiler.enter_context(jax.profiler.trace(folder / "profile", create_perfetto_trace=True))
                asked = time.perf_counter()
                batch = next(batches)
                starved = time.perf_counter() - asked if losses and losses[-1].is_ready() else 0.0
                state, metrics = self(state, spread(batch, self.mesh, self.batch_size) if several else batch)
                losses.append(metrics["loss"])
                if len(losses) > AHEAD:
                    losses[0].block_until_ready()
                if self.profile and step == profiled[-1]:
                    jax.block_until_ready(state)
                    profiler.close()
                yield _Step(step + 1, state, metrics, starved)

    def _follow(
        self, steps: Iterator[_Step], checkpoints: Checkpoints, progress: Progress, folder: Path, title: str
    ) -> State:
        """Logs and saves until the last step or a preemption, and returns a copy of the state by then."""
        log_every = int(np.clip(self.steps // 100, 1, MAX_LOG_EVERY))
        agreed = _Vote(self.mesh) if hosts.count() > 1 else _Wish
        window, waited = [], 0.0
        while True:
            done, state, metrics, starved = next(steps)
            window.append(metrics)
            waited += starved
            wish = agreed(_Wish.STOP if job.preempted() else _Wish(checkpoints.due()))
            last = wish == _Wish.STOP or done == self.steps
            logged = last or done % log_every == 0
            due = last or wish == _Wish.SAVE or done % (log_every * LOGS_PER_CHECKPOINT) == 0
            if not (logged or due):
                continue
            means = jax.tree.map(lambda *values: float(np.mean(values)), *jax.device_get(window))
            copy = fetch(state) if due else None
            checked = jax.tree.leaves([means["loss"], copy and copy.variables])
            if not all(np.isfinite(leaf).all() for leaf in checked):
                raise UserError(
                    f"Training {title} diverged by step {done}: its loss or weights are not finite. "
                    f"Any checkpoint from before that is kept in {paths.shown(folder)}. "
                    "Try a lower learning rate, in a new work directory."
                )
            if logged:
                progress.record(done, means, waited)
                window, waited = [], 0.0
            if copy:
                progress.save()
                if done < self.steps:
                    checkpoints.save(done, copy)
                if last:
                    return copy
            if self.watch and logged:
                self.watch(done / self.steps, partial(fetch, state.variables))
