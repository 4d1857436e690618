"""A sweep's real worker, with a formula in the place of training. The job's overrides steer it.

python fake_worker.py sweep WORKDIR TRIALS runs a controller over two of them.
"""

import os
import shlex
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import bucket  # noqa: F401

from gesture_jax.errors import UserError
from gesture_jax.tuning import Range, records, worker
from gesture_jax.tuning.records import Plan, SweepSpec
from gesture_jax.tuning.workers import make_workers

HOSTILE = "=1+1 <script>'a b'"
LAUNCHER = shlex.join([sys.executable, __file__])
records.pause = lambda _: 0.02


def make_plan(job):
    if "mistake" in job.overrides:
        raise UserError("There is no such key.")
    space = {"x": Range(0.0, 1.0), "name": [HOSTILE]}
    start, settings = {"x": 0.9, "name": HOSTILE}, {"seed": job.overrides.get("seed")}
    return Plan(job=job, space=space, start=start, seed=0, settings=settings, heading=HOSTILE, notes=[])


class TrialRun:
    def __init__(self, workdir, job, number, should_prune):
        self.workdir, self.should_prune = workdir, should_prune
        self.trial, self.fate = records.read_trial(workdir, number), job.overrides.get(str(number))

    def save(self, **fields):
        vars(self.trial).update(fields)
        records.write(records.trial_file(self.workdir, self.trial.number), self.trial)

    def finish(self):
        with (self.workdir / "begun").open("a") as begun:
            print(self.trial.number, os.getpid(), file=begun)
        if self.fate == "diverge":
            raise UserError("It diverged.")
        if self.fate == "crash":
            os._exit(9)
        while (self.workdir / f"hold{self.trial.number}").exists():
            time.sleep(0.02)
        loss = 0.1 + (self.trial.params["x"] - 0.3) ** 2
        self.save(checks={1: loss})
        self.save(
            **{"state": "pruned"} if self.should_prune(1) else {"state": "complete", "loss": loss, "top1": 1}
        )

    def fail(self, reason):
        self.save(state="failed", reason=reason)


def sweep(workdir, trials, overrides=(), workers=2, launcher=LAUNCHER):
    from gesture_jax.tuning.controller import Controller
    from gesture_jax.tuning.search import Search

    job = SweepSpec("config", dict(overrides), "default")
    return Controller(
        workdir, job, Search("random"), make_workers(workdir, job, workers, launcher), trials
    ).run()


if __name__ == "__main__":
    if sys.argv[1] == "sweep":
        sweep(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        sys.modules["gesture_jax.tuning.plan"] = SimpleNamespace(make_plan=make_plan)
        sys.modules["gesture_jax.tuning.trial"] = SimpleNamespace(TrialRun=TrialRun)
        sys.modules["jax"] = SimpleNamespace(config=SimpleNamespace(values={"jax_compilation_cache_dir": ""}))
        worker.cli.run(lambda: worker.main(sys.argv[2:]))
