"""The files through which the controller and its workers talk. They are all the state that a sweep has.

    sweep.json                  the plan, from the controller
    workers/K.order.json        what worker K is to do, from the controller
    workers/K.reply.json        how far it is with that, from the worker
    trials/N/trial.json         made by the controller, then kept by the worker that runs the trial

Each is replaced whole and has one writer at a time, so an object store serves as well as a disk.

Optuna's journal storage cannot take their place. It appends to one file under a lock, and a bucket, which is
all that TPU slices share, offers neither; its other backend needs a Redis server. Nor does it hand a
preempted trial to the next worker. Optuna still makes every choice, in `search.py`.
"""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from gesture_jax.errors import UserError
from gesture_jax.runtime import paths
from gesture_jax.tuning.space import Params, Space

PLAN = "sweep.json"
FORMAT_VERSION = 1
_RETRIES = 4


@dataclass(frozen=True)
class SweepSpec:
    """What the user asked for."""

    config: str
    overrides: dict[str, str]
    space: str
    plugins: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a worker makes of the job, with the data and the devices that it has."""

    job: SweepSpec
    space: Space
    start: Params  # the config's own values
    seed: int
    settings: dict[str, Any]  # all that decides a trial's result, apart from the space
    heading: str
    notes: list[str]
    format_version: int = FORMAT_VERSION


@dataclass(kw_only=True)
class Trial:
    number: int
    params: Params
    state: Literal["unfinished", "complete", "pruned", "failed"] = "unfinished"
    checks: dict[int, float] = field(default_factory=dict)  # the validation loss, by quarter of training
    loss: float | None = None  # of the fused streams, on validation clips
    top1: float | None = None
    streams: dict[str, float] = field(default_factory=dict)  # each one's validation top-1
    reused: list[str] = field(default_factory=list)  # the streams that another trial had trained
    seconds: float = 0.0
    reason: str = ""  # why it failed


@dataclass(frozen=True, kw_only=True)
class Order:
    id: str
    job: SweepSpec
    task: Literal["plan", "leave"] | int  # or the number of a trial
    judged: int = 0  # the latest check that the controller has seen
    prune: bool = False


@dataclass(frozen=True, kw_only=True)
class Reply:
    order: str
    check: int = 0  # the one that awaits judgement; 0 once the order is carried out
    plan: Plan | None = None
    error: str = ""  # why there is no plan


def trial_folder(workdir: Path, number: int) -> Path:
    return workdir / "trials" / f"{number:04d}"


def trial_file(workdir: Path, number: int) -> Path:
    return trial_folder(workdir, number) / "trial.json"


def worker_file(workdir: Path, number: int, kind: Literal["order.json", "reply.json", "log"]) -> Path:
    return workdir / "workers" / f"{number}.{kind}"


def pause(workdir: Path) -> float:
    """Seconds between two looks at a file."""
    return 1.0 if paths.url(workdir) else 0.05


@cache
def _adapter(kind: type) -> TypeAdapter:
    return TypeAdapter(kind)


def dumps(record: Any) -> str:
    return json.dumps(asdict(record), indent=2)


def loads[T](kind: type[T], text: str) -> T:
    return _adapter(kind).validate_python(json.loads(text))  # type: ignore[arg-type]


def write(path: Path, record: Any) -> None:
    paths.write_text(path, dumps(record))


def _pull(path: Path) -> None:
    """A sweep looks thousands of times, and now and then meets an object just as it is replaced."""
    for _ in range(_RETRIES):
        with suppress(UserError):
            return paths.pull(path)
        time.sleep(pause(path))
    return paths.pull(path)


def read[T](kind: type[T], path: Path) -> T | None:
    _pull(path)
    try:
        os.scandir(path.parent).close()  # makes an NFS client look again
        return loads(kind, path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise UserError(f"{paths.shown(path)} is damaged or not ours. Choose another --workdir.") from error


def read_trial(workdir: Path, number: int) -> Trial:
    if (trial := read(Trial, path := trial_file(workdir, number))) is None:
        raise UserError(f"{paths.shown(path)} has gone. Is something else changing the sweep's folder?")
    return trial
