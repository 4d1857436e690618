import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event
from toy import NAMES, TEST_CLIPS, Toy

from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import run_experiment
from gesture_jax.experiment.workdir import check
from gesture_jax.formats.weights import load_tree
from gesture_jax.inference.recognizer import Recognizer
from gesture_jax.report.table import results_table

TESTS = Path(__file__).parent
CONFIG = str(TESTS / "toy.py")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    data = {"data.dir": str(tmp_path_factory.mktemp("data"))}
    return lambda overrides=(), options="": load_settings(f"{CONFIG}:{options}", data | dict(overrides))


@pytest.fixture(scope="module")
def finished(settings, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    return workdir, run_experiment(settings(), workdir)


def rows(workdir):
    with (workdir / "predictions.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_each_of_a_prime_number_of_test_clips_counts_once(finished):
    workdir, results = finished
    expected = [clip.id for clip in Toy.find_clips("") if clip.subject > 5]
    assert [row["id"] for row in rows(workdir)] == expected
    assert results["test_clips"] == len(expected) == TEST_CLIPS
    assert results["fused"]["top1"] == np.mean([row["label"] == row["predicted"] for row in rows(workdir)])
    assert results["fused"]["top1"] > 0.7


def test_fused_is_the_weighting_with_the_least_loss_on_one_validation_subject(finished):
    fusions, fused = finished[1]["fusions"], finished[1]["fused"]
    assert list(fusions) == ["logits", "probabilities", "fitted", "stacking"]
    assert fused["method"] == min(list(fusions)[:3], key=lambda method: fusions[method]["validation_loss"])
    assert fused["top1"] == fusions[fused["method"]]["top1"]


def test_changing_test_labels_changes_no_prediction(finished, settings, tmp_path):
    results = run_experiment(settings({"data.source": "wrong"}), tmp_path)
    before, after = (
        [(row["id"], row["predicted"], row["confidence"]) for row in rows(folder)]
        for folder in (finished[0], tmp_path)
    )
    assert before == after
    assert results["fused"]["top1"] < finished[1]["fused"]["top1"]


def test_a_killed_run_resumes_to_the_same_predictions(settings, tmp_path, caplog):
    overrides = {"streams.skeleton.train.steps": "500", "refit": "false"}
    chosen = settings(overrides, "streams=skeleton")
    run_experiment(chosen, tmp_path / "whole")

    flags = [f"--config.{key}={value}" for key, value in (overrides | {"data.dir": chosen.data.dir}).items()]
    command = [
        "-m",
        "gesture_jax.main",
        *flags,
        "--config",
        f"{CONFIG}:streams=skeleton",
        "--workdir",
        "killed",
    ]
    env = os.environ | {"PYTHONPATH": f"{TESTS.parent}{os.pathsep}{TESTS}", "XDG_CACHE_HOME": str(tmp_path)}
    unit = tmp_path / "killed/streams/skeleton/holdout_fit"
    with subprocess.Popen([sys.executable, *command], cwd=tmp_path, env=env) as process:
        while process.poll() is None and not any(path.name.isdigit() for path in unit.glob("checkpoints/*")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL

    with caplog.at_level("INFO", "gesture_jax"):
        run_experiment(chosen, tmp_path / "killed")
    assert re.search(r"Resuming skeleton/holdout_fit at step [1-4]00", caplog.text)
    assert rows(tmp_path / "killed") == rows(tmp_path / "whole")
    histories = [
        tmp_path / name / "streams/skeleton/holdout_fit/history.json" for name in ("killed", "whole")
    ]
    killed, whole = ([(r["step"], r["loss"]) for r in json.loads(path.read_text())] for path in histories)
    assert killed == whole


def test_a_finished_run_is_left_as_it_is(finished, settings):
    workdir, results = finished
    written = (workdir / "report.html").stat().st_mtime_ns
    assert run_experiment(settings(options="streams=skeleton+pose"), workdir) == results
    assert (workdir / "report.html").stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        ({"seed": "1"}, "", "seed was 0 and is now 1"),
        ({"streams.pose.train.steps": "99"}, "", "streams.pose.train.steps was 100 and is now 99"),
        ({}, "streams=pose", "streams was 'pose+skeleton' and is now 'pose'"),
        ({"data.mirror": "same"}, "", "data.mirror says something else"),
    ],
)
def test_other_settings_are_refused_by_name(finished, settings, overrides, options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        run_experiment(settings(overrides, options), finished[0])


def test_a_setting_that_the_record_lacks_refuses_nothing(finished, settings, tmp_path):
    record = json.loads((finished[0] / "settings.json").read_bytes())
    del record["settings"]["seed"]
    (tmp_path / "settings.json").write_text(json.dumps(record))
    check(tmp_path, settings({"seed": "1"}))
    with pytest.raises(UserError, match="batch_scale was 1 and is now 4"):
        check(tmp_path, settings({"batch_scale": "4"}))


def test_a_folder_with_someone_elses_results_is_refused(settings, tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(UserError, match="not ours"):
        run_experiment(settings(), tmp_path)
    assert (tmp_path / "results.json").read_text() == "mine"


def test_folds_are_pooled_and_listed_and_all_clips_train_the_model(settings, tmp_path):
    results = run_experiment(
        settings({"data.protocol": "folds", "refit": "false"}, "streams=skeleton"), tmp_path
    )
    assert [fold["test_clips"] for fold in results["folds"]] == [4, 4, 4]
    assert len({row["id"] for row in rows(tmp_path)}) == results["test_clips"] == 12
    top1 = [fold["fused"]["top1"] for fold in results["folds"]]
    assert results["fused"]["fold_mean"] == pytest.approx(np.mean(top1))
    assert results["fused"]["fold_std"] == pytest.approx(np.std(top1, ddof=1))
    assert "folds: mean, sd" in results_table(results)
    refitted = tmp_path / "streams/skeleton/all_clips/weights.safetensors"
    assert (tmp_path / "model/streams/skeleton.safetensors").read_bytes() == refitted.read_bytes()


def test_one_clip_a_class_trains_with_a_fixed_fusion(settings, tmp_path):
    results = run_experiment(settings({"data.protocol": "one_each"}), tmp_path)
    assert list(results["fusions"]) == ["logits"] and results["test_clips"] == 27
    assert any("uncalibrated" in note for note in results["notes"])
    assert Recognizer.load(tmp_path).manifest.sharpness == {"pose": 1, "skeleton": 1}


def test_wrong_pretrained_weights_stop_the_run_before_any_work(settings, tmp_path):
    with pytest.raises(UserError, match=r"absent\.safetensors"):
        run_experiment(settings({"streams.skeleton.pretrained": "absent.safetensors"}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_copied_model_reproduces_the_predictions(finished, tmp_path):
    recognizer = Recognizer.load(shutil.copytree(finished[0] / "model", tmp_path / "elsewhere"))
    clips = {clip.id: clip for clip in Toy.find_clips("")}
    for row in rows(finished[0]):
        prediction = recognizer.predict_inputs(clips[row["id"]].inputs)
        assert prediction.label == row["predicted"].removeprefix("'")
        assert prediction.confidence == pytest.approx(float(row["confidence"]), abs=1e-4)


def test_class_names_stay_text_in_the_page_and_the_table(finished):
    page = (finished[0] / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and NAMES["wave"] in page
    assert "synthetic" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "'=1+1" in {row["label"] for row in rows(finished[0])}


def test_tensorboard_gets_the_logged_losses(finished):
    unit = finished[0] / "streams/pose/holdout_fit"
    data, losses = next(unit.glob("tensorboard/events*")).read_bytes(), []
    while data:  # each record is a length, its checksum, an event and its checksum
        length = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        losses += [value.simple_value for value in event.summary.value if value.tag == "loss"]
    assert losses == pytest.approx([row["loss"] for row in json.loads((unit / "history.json").read_text())])


def test_a_stream_can_start_from_a_trained_one_with_a_new_head(finished, settings, tmp_path):
    source = finished[0] / "model/streams/pose.safetensors"
    frozen = {"streams.skeleton.pretrained": str(source), "streams.skeleton.train.learning_rate": "1e-12"}
    results = run_experiment(settings(frozen | {"refit": "false"}, "streams=skeleton"), tmp_path)
    old, new = (
        load_tree(p)["params"]["network"] for p in (source, tmp_path / "model/streams/skeleton.safetensors")
    )
    np.testing.assert_allclose(new["layer1"]["kernel"], old["layer1"]["kernel"], atol=1e-6)
    assert not np.allclose(new["head"]["kernel"], old["head"]["kernel"], atol=1e-3)
    assert results["streams"]["skeleton"]["started_from"] == str(source)


def test_paper_1s_streams_give_its_analyses(settings, tmp_path):
    streams = ("rgb", "flow", "depth", "saliency")
    short = {f"streams.{name}.train.steps": "3" for name in streams} | {"refit": "false"}
    results = run_experiment(settings(short, f"streams={'+'.join(streams)}"), tmp_path)
    analyses = results["analyses"]
    assert list(analyses["voting"]) == ["rgb", "flow", "rgb+flow"]
    assert analyses["voting"]["flow"]["mean"] == results["streams"]["flow"]["top1"]
    assert analyses["networks"]["2SCVN+3DDSN"] == results["fusions"]["two_level"]["top1"]
    assert analyses["networks"]["3DDSN"] == analyses["softmax"]["depth+saliency"]["without"]
    assert list(analyses["svm"]) == ["depth+saliency"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(title in page for title in ("Table 1", "Table 2", "Table 3", "Figure 5", "linear SVM"))


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from gesture_jax.experiment.config import load_settings\n"
        f"load_settings('quickstart:streams=skeleton', {{'data.dir': {str(tmp_path)!r}}}).build()\n"
        "print('built')\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "built\n"), done.stderr
