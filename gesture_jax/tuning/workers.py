"""The controller's hold on its workers: local processes, or launch scripts that wait for remote ones."""

import math
import os
import shlex
import shutil
import subprocess
import sys
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from gesture_jax.errors import UserError
from gesture_jax.runtime import paths
from gesture_jax.tuning import records
from gesture_jax.tuning.records import Order, Reply, SweepSpec

_COMMAND = "tuning.worker"
_EXIT_WITH_PARENT = Path(__file__).with_name("exit_with_parent.py")


@dataclass
class Worker:
    workdir: Path
    job: SweepSpec
    number: int
    command: list[str]
    environment: dict[str, str]
    process: subprocess.Popen | None = None
    order: Order | None = None
    trial: int | None = None  # stays with this worker through restarts
    fault: str = ""  # why it cannot start

    @property
    def log(self) -> Path:
        return records.worker_file(self.workdir, self.number, "log")

    @property
    def starting(self) -> bool:
        return self.process is not None and self.order is not None and self.order.task == "plan"

    def start(self) -> None:
        self.send("plan")
        command = [*self.command, paths.shown(self.workdir), str(self.number)]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", _EXIT_WITH_PARENT, str(os.getpid()), *command],
                env=os.environ | self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,  # what a launch script says on standard error, as about billing, reaches the user
                start_new_session=True,  # Ctrl-C is for the controller, which lets the workers save
            )

    def send(self, task: Literal["plan", "leave"] | int) -> None:
        self._write(Order(id=uuid.uuid4().hex, job=self.job, task=task))

    def judge(self, check: int, prune: bool) -> None:
        assert self.order
        self._write(replace(self.order, judged=check, prune=prune))

    def _write(self, order: Order) -> None:
        self.order = order
        records.write(records.worker_file(self.workdir, self.number, "order.json"), order)

    def earlier_task(self) -> object:
        """What the last controller had this worker do."""
        order = records.read(Order, records.worker_file(self.workdir, self.number, "order.json"))
        return order and order.task

    def news(self) -> Reply | None:
        """The reply to the current order, unless it is a check that has been judged."""
        reply = records.read(Reply, records.worker_file(self.workdir, self.number, "reply.json"))
        if reply and self.order and reply.order == self.order.id and not 0 < reply.check <= self.order.judged:
            return reply
        return None

    def ending(self, code: int) -> str:
        how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
        last = self.log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
        return f"Worker {self.number} ended {how}. {self.log} ends: {''.join(last)[-300:]}"


def _visible_gpus() -> list[str]:
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return []
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in visible.split(",") if name not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    lines = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    return [str(number) for number in range(sum(line.startswith("GPU") for line in lines.splitlines()))]


def _gpu_share(gpus: list[str], number: int, count: int) -> dict[str, str]:
    """Equal shares, so that all workers run the same programs. With too few GPUs, workers double up."""
    if count == 1 or not gpus:
        return {}
    if size := len(gpus) // count:
        return {"CUDA_VISIBLE_DEVICES": ",".join(gpus[number * size :][:size])}
    return {
        "CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)],
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        # A worker takes as much of a batch at a time as its limit allows, and keeps what it has once used.
        "XLA_PYTHON_CLIENT_MEM_FRACTION": f"{0.9 / math.ceil(count / len(gpus)):.3f}",
    }


def make_workers(workdir: Path, job: SweepSpec, count: int, launcher: str) -> list[Worker]:
    if not launcher:
        gpus, command = _visible_gpus(), [sys.executable, "-m", f"gesture_jax.{_COMMAND}"]
        return [Worker(workdir, job, n, command, _gpu_share(gpus, n, count)) for n in range(count)]
    try:
        words = shlex.split(launcher)
    except ValueError as error:
        raise UserError(f"--launcher cannot be read as a command: {error}.") from error
    if not words or not shutil.which(words[0]):
        raise UserError(f"--launcher must start with a program, such as launch/slurm.sh, not {launcher!r}.")
    commands = [[*(word.replace("{worker}", str(n)) for word in words), _COMMAND] for n in range(count)]
    return [Worker(workdir, job, n, command, {"GESTURE_JAX_WAIT": "1"}) for n, command in enumerate(commands)]
