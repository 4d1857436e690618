import csv
import itertools
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from fake_worker import HOSTILE, LAUNCHER, sweep
from test_launch import LAUNCH, Machine
from toy import Toy

from gesture_jax import sweep as command
from gesture_jax.data.records import Records
from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.folds import run_fold
from gesture_jax.experiment.run import open_experiment
from gesture_jax.modalities.catalogue import known_modalities
from gesture_jax.recipes.catalogue import RECIPES, SIZES
from gesture_jax.runtime import paths
from gesture_jax.training.loop import Training
from gesture_jax.tuning import Range, records, summary, worker
from gesture_jax.tuning.plan import make_plan
from gesture_jax.tuning.records import Plan, SweepSpec, Trial
from gesture_jax.tuning.search import Search
from gesture_jax.tuning.spaces import built_in_spaces, load_space
from gesture_jax.tuning.trial import TrialRun
from gesture_jax.tuning.workers import make_workers

TESTS = Path(__file__).parent


@pytest.fixture(autouse=True)
def _this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{TESTS.parent}{os.pathsep}{TESTS}")


def config_with(folder, spaces):
    path = folder / "swept.py"
    path.write_text(f"from toy import get_config\nfrom gesture_jax.tuning import Range\nSPACES = {spaces}\n")
    return str(path)


@pytest.mark.parametrize(("recipe", "size"), list(itertools.product(RECIPES, SIZES)))
def test_both_ends_of_every_built_in_space_are_valid_settings(recipe, size):
    config = f"quickstart:streams={'+'.join(known_modalities())},recipe={recipe},size={size}"
    spaces = built_in_spaces(load_settings(config))
    assert all(f"streams.{name}.train.learning_rate" in spaces["default"] for name in known_modalities())
    ranges = spaces["default"] | spaces["augmentation"]
    for end in ("low", "high"):
        load_settings(config, {key: str(getattr(values, end)) for key, values in ranges.items()})


def test_a_space_spans_the_streams_takes_their_types_and_leaves_overrides_alone(tmp_path):
    spaces = {
        "mine": {"streams.*.sampling.degrees": Range(0, 30), "streams.pose.train.steps": Range(10, 1e2)}
    }
    space, start = load_space(config_with(tmp_path, spaces), {"streams.pose.sampling.degrees": "5"}, "mine")
    assert {key: values.whole for key, values in space.items()} == {
        "streams.skeleton.sampling.degrees": False,
        "streams.pose.train.steps": True,
    }
    assert start["streams.pose.train.steps"] == 100


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (None, "Choose from pose, skeleton, default"),
        ({"streams.*.dropuot": [0.1]}, "dropout"),
        ({"streams.pose.dropout": Range(0, 1)}, "less than 1"),
        ({"streams.pose.dropout": Range(0, 0.5, log=True)}, "low > 0"),
        ({"streams.pose.dropout": 0.5}, "a Range or a list"),
        ({"streams.pose.network": Range(1, 2)}, "not a number"),
        ({"seed": [1, 2]}, "changes the validation clips"),
        ({}, "nothing to vary"),
    ],
)
def test_a_mistake_in_a_space_is_refused(tmp_path, space, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_space(config_with(tmp_path, {} if space is None else {"mine": space}), {}, "mine")


def searched(method, space, count, loss=lambda params: 0.0):
    start = {key: values.high if isinstance(values, Range) else values[0] for key, values in space.items()}
    plan = Plan(
        job=SweepSpec("", {}, ""), space=space, start=start, seed=0, settings={}, heading="", notes=[]
    )
    trials = []
    while len(trials) < count and (params := Search(method).propose(plan, trials)):
        trials.append(Trial(number=len(trials), params=params, state="complete", loss=loss(params)))
    return trials


@pytest.mark.parametrize("method", ["grid", "random", "tpe"])
def test_each_point_of_a_finite_space_is_tried_once(method):
    rates = Range(1e-4, 1e-2, log=True) if method == "grid" else [1e-4, 1e-3, 1e-2]
    trials = searched(method, {"rate": rates, "depth": Range(1, 2), "kind": ["a", "b"]}, 20)
    expected = itertools.product([1e-4, 1e-3, 1e-2], [1, 2], "ab")
    assert sorted(tuple(trial.params.values()) for trial in trials) == list(expected)


def test_tpe_closes_in_on_a_minimum_and_random_search_does_not():
    def loss(params):
        return sum((np.log10(value) + 4) ** 2 for value in params.values())

    space = dict.fromkeys("xyz", Range(1e-5, 1.0, log=True))
    tpe, random = (np.median([t.loss for t in searched(m, space, 40, loss)[20:]]) for m in ("tpe", "random"))
    assert tpe < random / 4


def test_a_trial_is_pruned_if_its_latest_check_is_worse_than_the_median():
    done = [Trial(number=n, params={}, state="complete", loss=0, checks={1: 0.1, 5: n}) for n in range(5)]

    def pruned(loss, trials=done, pruning=True):
        trial = Trial(number=9, params={}, checks={1: 0.0, 5: loss})
        return Search("tpe", pruning).should_prune(trials, trial, 5)

    assert pruned(2.1) and not pruned(1.9) and not pruned(9, done[:4]) and not pruned(9, pruning=False)


def test_local_workers_share_the_gpus(monkeypatch, tmp_path):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")

    def shares(count):
        return [w.environment["CUDA_VISIBLE_DEVICES"] for w in make_workers(tmp_path, None, count, "")]

    assert shares(2) == ["4,5", "6,7"] and shares(5) == ["4", "5", "6", "7", "4"]
    assert float(make_workers(tmp_path, None, 5, "")[0].environment["XLA_PYTHON_CLIENT_MEM_FRACTION"]) < 0.5


def table(workdir):
    with (workdir / "trials.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def begun(workdir):
    path = workdir / "begun"
    return [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []


def wait_until(condition):
    deadline = time.time() + 60
    while not condition():
        assert time.time() < deadline
        time.sleep(0.02)


def alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and ") Z" not in status.read_text()


def test_a_killed_controller_takes_its_workers_along_and_resumes_without_repeats(tmp_path):
    holds = [tmp_path / "hold6", tmp_path / "hold7"]
    for hold in holds:
        hold.touch()
    controller = subprocess.Popen([sys.executable, TESTS / "fake_worker.py", "sweep", tmp_path, "16"])
    try:
        wait_until(lambda: len(begun(tmp_path)) == 8)
        with pytest.raises(UserError, match="Another run"):
            sweep(tmp_path, 16)
    finally:
        controller.kill()
        controller.wait()
    before = [records.read_trial(tmp_path, number).params for number in range(8)]
    wait_until(lambda: not any(alive(pid) for _, pid in begun(tmp_path)))
    for hold in holds:
        hold.unlink()

    trials = sweep(tmp_path, 16, workers=1)
    assert sorted(number for number, _ in begun(tmp_path)) == sorted([*range(16), 6, 7])
    assert [trial.params for trial in trials[:8]] == before
    assert len({row["x"] for row in table(tmp_path)}) == 16
    assert {row["state"] for row in table(tmp_path)} == {"complete", "pruned"}
    with pytest.raises(UserError, match="seed was None and is now '1'"):
        sweep(tmp_path, 16, {"seed": "1"})


def test_failed_trials_are_recorded_the_rest_go_on_and_text_stays_text(tmp_path):
    assert sweep(tmp_path, 1, {"0": "diverge"})[0].state == "failed"  # with no other, it is tried again
    sweep(tmp_path, 4, {"1": "diverge", "2": "crash"})
    rows = table(tmp_path)
    assert [row["state"] for row in rows] == ["complete", "failed", "failed", "complete"]
    assert rows[1]["reason"] == "It diverged." and "exit code 9" in rows[2]["reason"]
    assert rows[0]["name"] == f"'{HOSTILE}" and "<script>" not in (tmp_path / "report.html").read_text()
    best = min(rows[0], rows[3], key=lambda row: float(row["validation_loss"]))
    words = shlex.split((tmp_path / "best.sh").read_text())
    assert {f"--config.x={best['x']}", f"--config.name={HOSTILE}"} <= set(words)


def test_the_command_checks_the_config_first_and_prints_the_best_trials_command(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("jax.config.update", lambda *_: None)
    arguments = ["--config", str(TESTS / "toy.py"), "--workdir", str(tmp_path / "w"), "--trials", "1"]
    arguments += ["--launcher", LAUNCHER]
    with pytest.raises(UserError, match="no space 'rates'"):
        command.main([*arguments, "--space", "rates"])
    assert not (tmp_path / "w").exists()
    command.main([*arguments, "--config.data.source=a b"])
    best = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert {f"--workdir={tmp_path}/w/trials/0000", "--config.data.source=a b", "--config.x=0.9"} <= set(best)


def test_a_sweep_that_cannot_start_says_why_and_spends_no_trial(tmp_path):
    with pytest.raises(UserError, match="no such key"):
        sweep(tmp_path, 3, {"mistake": ""})
    with pytest.raises(UserError, match="Worker 0 ended with exit code 0"):
        sweep(tmp_path, 3, launcher="true")
    assert not (tmp_path / "trials").exists()
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(UserError, match="of other work"):
        sweep(tmp_path, 3)


def test_tpu_slices_share_a_sweep_through_a_bucket_and_are_deleted(tmp_path, monkeypatch, capfd):
    machine = Machine(tmp_path)
    (tmp_path / "bucket").mkdir()
    shared = {"BUCKET": tmp_path / "bucket", "PYTHONPATH": os.environ["PYTHONPATH"]}
    worker = [
        *(f"{name}={value}" for name, value in shared.items()),
        sys.executable,
        TESTS / "fake_worker.py",
    ]
    first_host = f"exec env -u GESTURE_JAX_COORDINATOR {shlex.join(map(str, worker))}"
    machine.job(f'[[ $HOME != */worker0 ]] || {first_host} "${{@:2}}"')
    for name, value in (machine.env | shared | {"XDG_CACHE_HOME": tmp_path / "cache"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    launcher = f"{shlex.quote(str(LAUNCH / 'tpu.sh'))} run slice-{{worker}} --zone=z --type=v6e-8 --delete --"
    trials = sweep(paths.local("bucket://store/sweep"), 3, launcher=launcher)
    assert [trial.state for trial in trials] == ["complete"] * 3
    assert (tmp_path / "bucket/store%2Fsweep%2Ftrials.csv").exists()
    assert "Deleting slice-0" in capfd.readouterr().err and not list(tmp_path.glob("slice-?"))


@pytest.mark.parametrize(("error", "failed"), [(OSError(28, "No space left"), False), (KeyError("x"), True)])
def test_a_disk_error_leaves_its_trial_to_be_resumed(tmp_path, monkeypatch, error, failed):
    run = mock.Mock(**{"finish.side_effect": error})
    monkeypatch.setattr("gesture_jax.tuning.trial.TrialRun", lambda *_: run)
    with pytest.raises(type(error)):
        worker._trial(worker.Mailbox(tmp_path, 0), mock.Mock(job=SweepSpec("", {}, "")), 0)
    assert run.fail.called == failed


def test_trials_read_no_test_clip_share_streams_and_are_ordinary_runs(tmp_path, monkeypatch):
    streams, key = ("skeleton", "skeleton_lstm"), "streams.skeleton_lstm.train.learning_rate"
    overrides = {"data.dir": str(tmp_path / "data"), "data.protocol": "folds"}
    overrides |= {"validation_folds": "2"} | {f"streams.{name}.train.steps": "4" for name in streams}
    job = SweepSpec(f"{TESTS / 'toy.py'}:streams={'+'.join(streams)}", overrides, "skeleton_lstm")
    records.write(tmp_path / records.PLAN, plan := make_plan(job))
    assert "only the test accuracy of subject_1 is unbiased" in plan.notes[-1]
    with pytest.raises(UserError, match="has changed since"):
        TrialRun(tmp_path, SweepSpec(job.config, overrides | {"seed": "1"}, job.space), 0, bool)
    monkeypatch.setattr("gesture_jax.evaluation.fusion.methods_for", lambda _: ["logits"])  # less to compile
    read, get = set(), Records.__getitem__
    monkeypatch.setattr(Records, "__getitem__", lambda self, clip: read.add(clip) or get(self, clip))

    def run(number, rate, prune_at=None):
        records.write(records.trial_file(tmp_path, number), Trial(number=number, params={key: rate}))
        TrialRun(tmp_path, job, number, lambda check: check == prune_at).finish()
        return records.read_trial(tmp_path, number)

    first, second, pruned = run(0, 1e-3), run(1, 1e-2), run(2, 3e-3, prune_at=10)
    assert {clip.subject for clip in Toy.find_clips("") if clip.id in read} == {2, 3}
    assert (first.reused, second.reused) == ([], ["skeleton"]) and first.loss != second.loss
    assert list(first.checks) == list(range(1, 17)) and first.checks[8] == second.checks[8]
    assert (pruned.state, list(pruned.checks)) == ("pruned", [4, 8, 9, 10])

    # The printed command goes on in the trial's folder, only refits, and finds the trial's loss.
    flags = dict(word.split("=", 1) for word in shlex.split(summary.command(tmp_path, job, second))[3:])
    config, folder = flags.pop("--config"), flags.pop("--workdir")
    settings = load_settings(config, {flag.removeprefix("--config."): text for flag, text in flags.items()})
    trained, train = [], Training.run
    monkeypatch.setattr(Training, "run", lambda self, *args: trained.append(args[1]) or train(self, *args))
    with open_experiment(settings, folder) as (context, folds):
        fold = folds[0]
        fusions = run_fold(context, fold.name, fold.train, [clip.id for clip in fold.test]).fusions
    assert trained == [f"{stream}/subject_1_refit" for stream in streams]
    assert fusions.losses[fusions.chosen.method] == second.loss
