"""Real processes on loopback: they agree with one, stop together, and need no common disk."""

import csv
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pytest
from recordings import InProcess, joint_frames, msr_skeleton, stored, write

from gesture_jax import job
from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import run_experiment
from gesture_jax.runtime import hosts, paths

TESTS = Path(__file__).parent
CONFIG = f"{TESTS / 'toy.py'}:streams=skeleton"
RUN = "bucket://store/run"
OVERRIDES = {
    "refit": "false",
    "streams.skeleton.dropout": "0",
    "streams.skeleton.train.optimizer": "sgd",  # Adam would magnify the rounding of the smallest gradients
    "streams.skeleton.train.learning_rate": "0.05",
    "streams.skeleton.train.steps": "25",
    "data.dir": "bucket://store/data",
}

# `main`, which also prints what this process builds, reads and steps through, and may preempt itself.
# As on a pod, the devices number the hosts in another order than the coordinator does.
MAIN = """
import os, signal, jax
if __name__ == "__main__":
    import bucket
    from jax._src.distributed import global_state
    from gesture_jax import cli, job, main
    from gesture_jax.data import runners
    from gesture_jax.data.pool import produce_one
    from gesture_jax.training import checkpoints
    from gesture_jax.training.program import TrainingStep

    def join(real=job.join):
        real()
        global_state.process_id ^= 1
        jax.devices()
        global_state.process_id ^= 1
        assert jax.process_index() != global_state.process_id

    def write(self, step, state, real=checkpoints.Checkpoints._write):
        real(self, step, state)
        os.write(2, b"wrote checkpoint %d\\n" % step)

    def produce(producer, clips):
        print("built", len(clips), flush=True)
        yield from (produce_one(producer, clip) for clip in clips)

    def step(program, state, batch, real=TrainingStep.__call__):
        print("step", int(state.step))
        if int(state.step) == int(os.environ.get("STOP_AT", -1)):
            signal.raise_signal(signal.SIGTERM)
        return real(program, state, batch)

    def spread(sharding, rows, shape, real=jax.make_array_from_process_local_data):
        if rows.ndim > 1:
            print("read", len(rows), "of", shape[0])
        return real(sharding, rows, shape)

    runners.produce, TrainingStep.__call__, jax.make_array_from_process_local_data = produce, step, spread
    job.join, checkpoints.Checkpoints._write = join, write
    checkpoints.SAVE_AFTER = float(os.environ.get("SAVE_AFTER", "inf"))
    cli.run(main.main)
"""

# The last process does what its argument says, while the first waits for it in a collective.
STAGE = """
import signal, sys, time
from jax.experimental.multihost_utils import sync_global_devices
from gesture_jax import cli, job
from gesture_jax.runtime import hosts
from gesture_jax.errors import UserError

def main():
    with job.running():
        sync_global_devices("start")
        if hosts.index() == hosts.count() - 1:
            exec(sys.argv[1])
            time.sleep(600)
        sync_global_devices("end")

cli.run(main)
"""


def launch(arguments, *environments):
    """Runs a process for each environment to its end. Gives their exit codes, outputs and errors."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    common = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": f"{TESTS.parent}{os.pathsep}{TESTS}"}
    common |= {"XLA_FLAGS": "--xla_backend_optimization_level=0", "OPENBLAS_NUM_THREADS": "1"}  # start sooner
    with ExitStack() as stack:
        processes = []
        for number, own in enumerate(environments):
            place = {"COORDINATOR": address, "PROCESSES": len(environments), "PROCESS_ID": number}
            own = own | {f"GESTURE_JAX_{key}": value for key, value in place.items() if len(environments) > 1}
            env = common | {key: str(value) for key, value in own.items()}
            command, pipe = [sys.executable, "-c", *map(str, arguments)], subprocess.PIPE
            processes.append(subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True))
            stack.callback(processes[-1].kill)
        outputs, errors = zip(*(process.communicate(timeout=240) for process in processes), strict=True)
    return [process.returncode for process in processes], outputs, errors


def steps(output):
    return [int(step) for step in re.findall(r"^step (\d+)", output, re.MULTILINE)]


def outcome(workdir):
    with (workdir / "predictions.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    history = json.loads((workdir / "streams/skeleton/holdout_fit/history.json").read_text())
    return (
        [(row["id"], row["predicted"]) for row in rows],
        json.loads((workdir / "results.json").read_text())["fused"]["top1"],
        [float(row["confidence"]) for row in rows] + [row["loss"] for row in history],
    )


@pytest.fixture
def store(tmp_path, monkeypatch):
    import bucket  # noqa: F401

    monkeypatch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())
    monkeypatch.setenv("BUCKET", str(tmp_path / "bucket"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "bucket").mkdir()
    return tmp_path / "bucket"


def test_two_hosts_stop_at_one_step_and_two_or_one_resume_to_the_same_results(store, tmp_path, monkeypatch):
    def on_two(first=(), **second):
        flags = [f"--config.{key}={value}" for key, value in (OVERRIDES | {"fsdp": 2}).items()]
        disks = [{"XDG_CACHE_HOME": tmp_path / f"host{number}"} for number in range(2)]
        return launch(
            [MAIN, "--config", CONFIG, *flags, "--workdir", RUN], disks[0] | dict(first), disks[1] | second
        )

    codes, outputs, errors = on_two(STOP_AT=7)
    assert codes == [75, 75], errors
    assert [re.findall(r"built (\d+)", output) for output in outputs] == [["16"], ["15"]]
    assert steps(outputs[0]) == steps(outputs[1]) == list(range(10))
    assert "Saved skeleton/holdout_fit at step 10" in errors[0] and "skeleton" not in errors[1]
    for file in store.glob("store%2Frun*"):
        shutil.copy(file, store / file.name.replace("run", "copy", 1))

    codes, outputs, errors = on_two(first={"SAVE_AFTER": 0})
    assert codes == [0, 0], errors
    assert "wrote checkpoint 13" in errors[0]  # the first host's clock asked for it after step 11
    assert steps(outputs[0]) == list(range(10, 25))
    assert f"Report: {RUN}/report.html" in outputs[0]
    # The second host printed nothing of its own, and read half of each batch of 8, in scoring too.
    assert set(outputs[1].splitlines()) == {"read 4 of 8", *(f"step {n}" for n in range(10, 25))}
    assert not list(store.glob("store%2Frun*checkpoints*"))

    monkeypatch.setattr("gesture_jax.report.page.render_report", lambda *_: "")  # slow, and not compared
    settings = load_settings(CONFIG, OVERRIDES)
    folders = RUN, "bucket://store/copy", tmp_path / "alone"
    for folder in folders:
        run_experiment(settings, folder)
    *resumed, alone = (outcome(paths.local(folder)) for folder in folders)
    for other in resumed:
        assert other[:2] == alone[:2]
        np.testing.assert_allclose(other[2], alone[2], atol=1e-4)


@pytest.mark.parametrize(
    ("event", "expected", "message"),
    [
        ("raise UserError('no such clip')", [1, 1], "error: no such clip (process 1)"),
        ("signal.raise_signal(signal.SIGTERM)", [75, 75], "Preempted"),
        ("signal.raise_signal(signal.SIGTERM)", [75], "Preempted"),
        ("signal.raise_signal(signal.SIGKILL)", [1, -signal.SIGKILL], "error: lost a host"),
    ],
)
def test_an_event_on_one_host_ends_all_at_any_stage(event, expected, message):
    start = time.monotonic()
    codes, _, errors = launch([STAGE, event], *[{}] * len(expected))
    assert codes == expected and time.monotonic() - start < 90
    assert message in errors[0] and "".join(errors).count(message) == 1
    assert "Traceback" not in "".join(errors)


def test_a_job_is_joined_only_as_the_environment_says(monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: calls.append(options))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)

    def join(**variables):
        monkeypatch.setattr(os, "environ", {f"GESTURE_JAX_{key}": text for key, text in variables.items()})
        job.join()

    join(LOCAL_DEVICES="0")
    join(COORDINATOR="auto")
    join(COORDINATOR="127.0.0.1:99", PROCESSES="4", PROCESS_ID="3", LOCAL_DEVICES="0,1")
    bare, given = calls
    assert bare == {} and given["cluster_detection_method"] == "deactivate"
    assert given["coordinator_bind_address"] == given["coordinator_address"] == "127.0.0.1:99"
    assert (given["num_processes"], given["process_id"], given["local_device_ids"]) == (4, 3, [0, 1])
    for wrong in ({"PROCESSES": "2"}, {"COORDINATOR": "127.0.0.1:99", "PROCESSES": "2", "PROCESS_ID": "2"}):
        with pytest.raises(UserError, match="To join a job"):
            join(**wrong)


def test_a_job_whose_hosts_cannot_be_reached_is_not_taken_for_one_host(monkeypatch):
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: True)
    monkeypatch.setitem(sys.modules, "jax._src.distributed", None)  # as if JAX had moved it
    for question in (hosts.count, hosts.is_first, hosts.wait):
        with pytest.raises(UserError, match="This version of JAX"):
            question()


def test_a_twin_follows_its_folder_in_the_store(store):
    twin = paths.local("bucket://store/folder/")
    for name in ("changed", "old/removed"):
        paths.write_text(twin / name, "one")
    (store / "store%2Ffolder%2Fold%2Fremoved").unlink()
    for name in ("folder%2Fchanged", "folder%2F..%2Foutside", "folder2%2Fother"):
        (store / f"store%2F{name}").write_text("two")
        os.utime(store / f"store%2F{name}", (1, 1))
    paths.pull(twin)
    assert list(twin.parent.rglob("*")) == [twin, twin / "changed"]
    assert (twin / "changed").read_text() == "two"
    with pytest.raises(UserError, match="does not name one folder"):
        paths.local("bucket://store/../..")
    with pytest.raises(UserError, match="Cannot use nothing://store/run"):
        paths.pull(paths.local("nothing://store/run"))


def test_a_new_machine_finds_the_dataset_that_another_built_from_a_store(store, tmp_path, monkeypatch):
    for subject in (1, 2):
        name = f"store%2Fraw%2Fa01_s0{subject}_e01_skeleton.txt"
        write(store / name, msr_skeleton(joint_frames(2, seed=subject)[:, None]))
    remote = {"data.source": "bucket://store/raw", "data.dir": "bucket://store/data"}
    made = []
    for machine in ("old", "new"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / machine))
        monkeypatch.setattr("gesture_jax.experiment.settings.run_locally", runner := InProcess())
        dataset = load_settings("msr_daily:streams=skeleton", remote).build()
        frames = stored(dataset, "skeleton", "a01_s02_e01")
        np.testing.assert_allclose(frames, joint_frames(2, seed=2), atol=1e-5)
        made.append(len(runner.made))
    assert made == [2, 0]
