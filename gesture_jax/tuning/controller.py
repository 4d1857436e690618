"""Hands trials to workers until there are enough. It goes on from whatever its folder holds."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import count, takewhile
from pathlib import Path

from gesture_jax.errors import Preempted, UserError
from gesture_jax.runtime import paths
from gesture_jax.tuning import records, summary
from gesture_jax.tuning.records import PLAN, Plan, Reply, SweepSpec, Trial
from gesture_jax.tuning.search import Search
from gesture_jax.tuning.workers import Worker

log = logging.getLogger(__name__)

MOST_CRASHES = 2  # of the worker under one trial; the first may have been bad luck


class Controller:
    def __init__(
        self, workdir: Path, job: SweepSpec, search: Search, workers: Sequence[Worker], wanted: int
    ) -> None:
        self._workdir, self._job, self._search, self._workers = workdir, job, search, workers
        self._wanted = wanted
        self._plan: Plan | None = None
        self._trials: list[Trial] = []
        self._crashes: Counter[int] = Counter()

    def run(self) -> list[Trial]:
        with paths.hold(self._workdir):
            self._load()
            try:
                while self._step():
                    time.sleep(records.pause(self._workdir))
            finally:
                self._stop()
                if self._plan and self._trials:
                    summary.write_all(self._workdir, self._plan, self._trials)
        return self._trials

    def _load(self) -> None:
        name, self._plan = paths.shown(self._workdir), records.read(Plan, self._workdir / PLAN)
        if self._plan is None:
            for entry in ("settings.json", *summary.OUTPUTS):
                paths.pull(self._workdir / entry)
                if (self._workdir / entry).exists():
                    raise UserError(
                        f"{name} already holds a {entry} of other work. Choose another --workdir."
                    )
            return
        if self._plan.format_version > records.FORMAT_VERSION:
            raise UserError(f"{name} was made by a newer gesture_jax. Upgrade, or choose another --workdir.")
        stored = (records.read(Trial, records.trial_file(self._workdir, number)) for number in count())
        self._trials = list(filter(None, takewhile(bool, stored)))
        if all(trial.state == "failed" for trial in self._trials):  # the cause may have been put right
            self._trials = [Trial(number=trial.number, params=trial.params) for trial in self._trials]
            for trial in self._trials:
                self._write(trial)
        for worker in self._workers:  # a remote one may still be at it
            if (task := worker.earlier_task()) in self._waiting():
                worker.trial = task  # type: ignore[assignment]
        log.info("Resuming with %d finished trials", sum(t.state != "unfinished" for t in self._trials))

    def _write(self, trial: Trial) -> None:
        records.write(records.trial_file(self._workdir, trial.number), trial)

    def _waiting(self) -> list[int]:
        taken = {worker.trial for worker in self._workers}
        return [t.number for t in self._trials if t.state == "unfinished" and t.number not in taken]

    @property
    def _unchecked(self) -> bool:
        """No worker has yet made a plan of this job."""
        return self._plan is None or self._plan.job != self._job

    def _demand(self) -> int:
        """How many more workers could be busy."""
        return 1 if self._unchecked else len(self._waiting()) + max(self._wanted - len(self._trials), 0)

    def _step(self) -> bool:
        """Looks after each worker once. False when all is done."""
        for worker in self._workers:
            if worker.process:
                code = worker.process.poll()  # before the reply, so that its last one is not missed
                if reply := worker.news():
                    self._answer(worker, reply)
                if code is not None:
                    self._ended(worker, code)
            spare = sum(other.starting and other.trial is None for other in self._workers)
            if not (worker.process or worker.fault) and (worker.trial is not None or self._demand() > spare):
                log.info("Starting worker %d. Its progress goes to %s", worker.number, worker.log)
                worker.start()
        return self._demand() > 0 or any(worker.trial is not None for worker in self._workers)

    def _answer(self, worker: Worker, reply: Reply) -> None:
        if reply.error:
            worker.fault = reply.error
            return
        if reply.plan:
            self._adopt(reply.plan)
        if worker.trial is not None:
            trial = self._reread(worker)
            if reply.check:
                worker.judge(reply.check, self._search.should_prune(self._trials, trial, reply.check))
                return
        if worker.trial is None:
            worker.trial = waiting[0] if (waiting := self._waiting()) else self._new_trial()
        worker.send("leave" if worker.trial is None else worker.trial)

    def _adopt(self, plan: Plan) -> None:
        if self._plan is None:
            log.info("%s", "\n".join([plan.heading, *plan.notes]))
        elif changes := _changes(self._plan, plan):
            name, listing = paths.shown(self._workdir), "\n".join(changes[:10])
            raise UserError(f"{name} was made with other settings:\n{listing}\nChoose another --workdir.")
        if plan != self._plan:
            records.write(self._workdir / PLAN, plan)
            self._plan = plan

    def _new_trial(self) -> int | None:
        assert self._plan
        number = len(self._trials)
        if number >= self._wanted:
            return None
        if (params := self._search.propose(self._plan, self._trials)) is None:
            log.info("The space has only %d points", number)
            self._wanted = number
            return None
        self._trials.append(Trial(number=number, params=params))
        self._write(self._trials[number])
        return number

    def _reread(self, worker: Worker) -> Trial:
        """Brings the worker's trial up to date, and takes it from the worker if it is finished."""
        assert self._plan and worker.trial is not None
        trial = self._trials[worker.trial] = records.read_trial(self._workdir, worker.trial)
        if trial.state != "unfinished":
            worker.trial = None
            log.info("%s", summary.line(trial, self._trials))
            summary.write_table(self._workdir, self._plan, self._trials)
        return trial

    def _ended(self, worker: Worker, code: int) -> None:
        starting, worker.process = worker.starting, None
        if starting and code != Preempted.EXIT_CODE:
            worker.fault, worker.trial = worker.fault or worker.ending(code), None
            if self._unchecked or all(other.fault for other in self._workers):
                raise UserError(worker.fault)
            log.warning("Going on without worker %d. %s", worker.number, worker.fault)
        elif worker.trial is not None and (trial := self._reread(worker)).state == "unfinished":
            self._crashes[trial.number] += code not in (0, Preempted.EXIT_CODE)
            if self._crashes[trial.number] >= MOST_CRASHES:
                trial.state, trial.reason = "failed", worker.ending(code)
                self._write(trial)
                self._reread(worker)

    def _stop(self) -> None:
        """Those that have not been told to leave save their work. Nothing is left running."""
        running = [(worker, worker.process) for worker in self._workers if worker.process]
        for worker, process in running:
            if worker.order and worker.order.task != "leave":
                process.terminate()
        for _, process in running:
            process.wait()


def _changes(before: Plan, now: Plan) -> list[str]:
    def described(plan: Plan) -> dict[str, object]:
        return {"the space": asdict(plan)["space"], **plan.settings}

    old, new = described(before), described(now)
    changed = [key for key in new if key in old and old[key] != new[key]]
    return [
        f"  {key} has changed"
        if key.startswith("the ")
        else f"  {key} was {old[key]!r} and is now {new[key]!r}"
        for key in changed
    ]
