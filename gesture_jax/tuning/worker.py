"""A sweep's worker, on one host or many. It runs trial after trial, so it imports and compiles only once."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from gesture_jax import cli, job
from gesture_jax.errors import Preempted, UserError, explain
from gesture_jax.runtime import hosts, paths
from gesture_jax.tuning import records
from gesture_jax.tuning.records import Order, Reply

log = logging.getLogger("gesture_jax.tuning.worker")

# Seconds to wait for a controller, which may have been killed.
ORDER_PATIENCE = 120  # then the worker leaves
JUDGEMENT_PATIENCE = 20  # then the trial goes on

_run_plugins = cache(cli.run_plugins)  # running them again would make new classes, which compile anew


class Mailbox:
    """All hosts call its methods together; the first reads and writes."""

    def __init__(self, workdir: Path, number: int) -> None:
        self.workdir = workdir
        self._orders = records.worker_file(workdir, number, "order.json")
        self._replies = records.worker_file(workdir, number, "reply.json")

    def receive(self, wanted: Callable[[Order], bool], patience: float) -> Order | None:
        def wait() -> str:
            deadline = time.monotonic() + patience
            while time.monotonic() < deadline:
                if (order := records.read(Order, self._orders)) is None:
                    where = paths.shown(self.workdir)
                    raise UserError(f"This worker cannot see {where}. Use a shared disk or a gs:// URL.")
                if wanted(order):
                    return records.dumps(order)
                time.sleep(records.pause(self.workdir))
            return ""

        text = hosts.from_first(wait)
        return records.loads(Order, text) if text else None

    def reply(self, order: Order, **content: Any) -> None:
        if hosts.is_first():
            records.write(self._replies, Reply(order=order.id, **content))

    def should_prune(self, order: Order, check: int) -> bool:
        self.reply(order, check=check)
        answer = self.receive(lambda new: new.id != order.id or new.judged >= check, JUDGEMENT_PATIENCE)
        return answer is not None and answer.id == order.id and answer.prune


def _plan(mailbox: Mailbox, order: Order) -> None:
    from gesture_jax.tuning.plan import make_plan

    try:
        _run_plugins(order.job.plugins, order.job.config)
        mailbox.reply(order, plan=make_plan(order.job))
    except (UserError, OSError) as error:
        mailbox.reply(order, error=explain(error))
        raise


def _trial(mailbox: Mailbox, order: Order, number: int) -> None:
    from gesture_jax.tuning.trial import TrialRun

    _run_plugins(order.job.plugins, order.job.config)  # a requeued worker starts on a trial
    folder = records.trial_folder(mailbox.workdir, number)
    # The worker of a killed controller may still be saving this trial.
    with FileLock(folder / ".worker.lock") if hosts.is_first() else nullcontext():
        log.info("Trial %d", number)
        run = TrialRun(mailbox.workdir, order.job, number, lambda check: mailbox.should_prune(order, check))
        try:
            run.finish()
        except Exception as error:
            if isinstance(error, Preempted | OSError) or job.preempted():  # a disk's trouble may pass
                raise
            expected = isinstance(error, UserError)
            run.fail(str(error) if expected else f"{type(error).__name__}: {error}")
            if not expected or hosts.count() > 1:  # the device or the other hosts may be in any state
                raise
    mailbox.reply(order)


def serve(mailbox: Mailbox) -> None:
    done: set[str] = set()
    while order := mailbox.receive(lambda new: new.id not in done, ORDER_PATIENCE):
        if order.task == "leave":
            return
        if order.task == "plan":
            _plan(mailbox, order)
        else:
            _trial(mailbox, order, order.task)
        done.add(order.id)


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser("tuning.worker", __doc__)
    parser.add_argument("workdir")
    parser.add_argument("number", type=int)
    args = parser.parse_args(argv)
    os.dup2(1, 2)  # the controller keeps standard output as this worker's log
    cli.keep_freed_memory()
    with job.running():
        cli.keep_compiled_programs()
        serve(Mailbox(paths.local(args.workdir), args.number))


if __name__ == "__main__":
    cli.run(main)
