"""Prediction from raw files, against what the experiment itself recorded for its test clips."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
from recordings import write, write_images, write_video
from scipy.special import softmax

from data_builders.synthetic_scene import Scene
from gesture_jax import Recognizer, predict
from gesture_jax.cli.new_clips import find_new_clips
from gesture_jax.errors import ClipError, UserError
from gesture_jax.evaluation.scoring import ClipScores
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import open_experiment, run_experiment
from gesture_jax.formats.video import read_video

ROOT = Path(__file__).parents[1]
LABELS = {"wave": "=wave", "spread_then_raise": "spread"}
SPLITS = {**dict.fromkeys((1, 2, 3), "train"), 4: "val", 5: "test"}


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("raw"), ["path,depth,skeleton,label,split"]
    for (subject, split), (gesture, label) in product(SPLITS.items(), LABELS.items()):
        scene, name = Scene(0, subject, gesture, 0), f"{split}/{gesture}{subject}"
        write_video(folder / f"video/{name}_color.mp4", scene.video()[::2], "libx264")
        for kind, array in (("depth", scene.depth()), ("skeleton", scene.joints())):
            np.save(write(folder / f"{kind}/{name}_{kind}.npy"), array)
        rows.append(
            f"video/{name}_color.mp4,depth/{name}_depth.npy,skeleton/{name}_skeleton.npy,{label},{split}"
        )
    write(folder / "clips.csv", "\n".join(rows))
    return folder


def settings_for(raw, streams, steps):
    overrides = {"data.source": str(raw / "clips.csv"), "data.dir": str(raw / "built")}
    for name in streams.split("+"):
        small = {"sampling.frames": "8"} if name != "depth" else {"sampling.size": "32"}
        for key, value in {"train.steps": str(steps), "train.batch_size": "6", **small}.items():
            overrides[f"streams.{name}.{key}"] = value
    return load_settings(f"my_videos:streams={streams},size=small", overrides)


def train(raw, streams, steps):
    run_experiment(settings_for(raw, streams, steps), raw / streams)
    return raw / streams


@pytest.fixture(scope="module")
def from_video(raw):
    return train(raw, "pose", 60)


@pytest.fixture(scope="module")
def from_sensors(raw):
    return train(raw, "depth+skeleton", 10)


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `predict`, and returns its exit status and output."""
    monkeypatch.setattr(predict.cli, "keep_compiled_programs", lambda: None)
    return lambda *args: (predict.main([str(arg) for arg in args]), capsys.readouterr().out)


def assert_reproduces(output, workdir):
    found = list(csv.DictReader(io.StringIO(output)))
    expected = list(csv.DictReader(io.StringIO((workdir / "predictions.csv").read_text())))[::-1]
    assert [row["label"] for row in found] == [row["predicted"] for row in expected]
    confidences = [[float(row["confidence"]) for row in rows] for rows in (found, expected)]
    np.testing.assert_allclose(*confidences, atol=1e-5)


def test_a_copied_video_model_reproduces_the_predictions(command, raw, from_video, tmp_path):
    model = shutil.copytree(from_video / "model", tmp_path / "copy")
    status, output = command("--model", model, raw / "video/test", "--csv")
    assert status == 0
    assert_reproduces(output, from_video)
    assert ",'=wave," in output  # a spreadsheet would run =wave
    assert not any(str(raw).encode() in file.read_bytes() for file in model.rglob("*.*"))


def test_a_depth_and_skeleton_model_reproduces_the_predictions(command, raw, from_sensors):
    folders = "--depth", raw / "depth/test", "--skeleton", raw / "skeleton/test"
    assert_reproduces(command("--model", from_sensors, *folders, "--csv")[1], from_sensors)


def test_without_depth_the_skeleton_stream_answers_alone(command, raw, from_sensors, caplog):
    _, output = command(
        "--model", from_sensors, "--skeleton", raw / "skeleton/test/wave5_skeleton.npy", "--json"
    )
    (recorded,) = (from_sensors / "streams/skeleton").glob("*/test_scores.npz")
    sharpness = json.loads((from_sensors / "model/model.json").read_text())["sharpness"]["skeleton"]
    with open_experiment(settings_for(raw, "depth+skeleton", 10), from_sensors) as (context, _):
        frames = context.dataset.checksum("skeleton", "video/test/wave5_color.mp4")  # names its scores
    expected = softmax(sharpness * ClipScores.load(recorded).select("mean", [frames]))
    assert json.loads(output)["confidence"] == pytest.approx(expected.max(), abs=1e-5)
    assert json.loads(output)["absent"] == ["depth"]
    with pytest.raises(UserError, match="Give it depth or skeleton"):
        command("--model", from_sensors, raw / "video/test")


def test_a_bad_file_does_not_stop_the_others(command, raw, from_video, tmp_path):
    good = raw / "video/test/spread_then_raise5_color.mp4"
    bad = write(tmp_path / "bad.mp4", "no video"), tmp_path / "absent.mp4"
    status, output = command("--model", from_video, *bad, good, "--json")
    (line,) = map(json.loads, output.splitlines())
    assert (status, line["file"], line["label"]) == (1, str(good), "spread")
    assert sum(entry["confidence"] for entry in line["top"]) == pytest.approx(1, abs=1e-5)


RESAVED = {
    "rotated": lambda to, v: write_video(
        to / "a.mp4", np.rot90(v, -1, (1, 2)), "libx264", prepare=lambda s: s.set_display_rotation(90)
    ),
    "doubled": lambda to, v: write_video(
        to / "a.mp4", np.array([cv2.resize(f, None, fx=2, fy=2) for f in v])
    ),
    "rate": lambda to, v: write_video(to / "a.mp4", v.repeat(3, 0)[::2], times=range(0, 10**4, 67)),
    "webm": lambda to, v: write_video(to / "a.webm", v, "libvpx"),
    "frames": write_images,
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resaved_clip_keeps_its_label(raw, from_video, tmp_path, resave):
    recognizer = Recognizer.load(from_video)
    for gesture, label in LABELS.items():
        video = read_video(raw / f"video/test/{gesture}5_color.mp4")
        assert recognizer.predict(resave(tmp_path / gesture, video)).label == label


def test_arrays_of_new_lengths_and_sizes_compile_nothing(raw, from_video, caplog):
    recognizer, path = Recognizer.load(from_video), raw / "video/test/wave5_color.mp4"
    video = read_video(path)
    assert recognizer.predict(video) == recognizer.predict(path)
    with jax.log_compiles():
        for clip in (video[:1], list(video[:7, :90]), video.repeat(2, 1).repeat(2, 2)):
            recognizer.predict(clip)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text


@pytest.mark.parametrize(
    "video",
    [np.zeros((4, 48, 48, 3)), np.zeros((48, 48, 3), "u1"), np.zeros((0, 48, 48, 3), "u1"), [[1], [1, 2]]],
)
def test_an_array_that_is_no_video(from_video, video):
    with pytest.raises(ClipError, match="the video"):
        Recognizer.load(from_video).predict(video)


def test_prediction_imports_nothing_of_training(raw, from_video):
    code = (
        "import sys; from gesture_jax import Recognizer; Recognizer.load(sys.argv[1]).predict(sys.argv[2]);"
        "assert not {'tensorflow_datasets', 'grain', 'orbax', 'torch', 'tensorflow'} & set(sys.modules)"
    )
    video = raw / "video/test/wave5_color.mp4"
    subprocess.run([sys.executable, "-c", code, from_video, video], cwd=ROOT, check=True)


def test_recordings_are_paired_by_name_not_by_order(tmp_path):
    a, b, depth = (write(tmp_path / name) for name in ("v/a_color.avi", "v/b_color.avi", "d/b_depth.mat"))
    clips = find_new_clips({"video": [tmp_path / "v"], "depth": [tmp_path / "d"]})
    assert clips == [{"video": a}, {"video": b, "depth": depth}]
    assert find_new_clips({"video": [a], "depth": [depth]}) == [{"video": a, "depth": depth}]
    with pytest.raises(UserError, match="cannot be paired"):
        find_new_clips({"video": [b, write(tmp_path / "other/b.mp4")], "depth": [depth]})


def test_help_loads_no_heavy_library():
    code = (
        "import atexit, sys; from gesture_jax.__main__ import main;"
        "atexit.register(lambda: print({'jax', 'numpy', 'cv2'} & set(sys.modules))); main()"
    )
    output = subprocess.check_output([sys.executable, "-c", code, "predict", "--help"], cwd=ROOT, text=True)
    assert "--camera" in output
    assert output.endswith("set()\n")


@pytest.mark.parametrize("python", [["-m"], ["-P", "-m"]], ids=["as a module", "as the script"])
def test_the_users_modules_import_and_do_not_hide_ours(tmp_path, python):
    for package in ("configs", "data_builders"):
        write(tmp_path / package / "__init__.py", "raise SystemExit('the wrong package')")
    builder = "from data_builders.my_videos import MyVideos\nclass Mine(MyVideos):\n"
    write(tmp_path / "mine.py", builder + "  def find_clips(source): raise SystemExit('my builder ran')")
    args = ["gesture_jax", "build", "--config", "my_videos", "--config.data.builder=mine.Mine"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    run = subprocess.run(
        [sys.executable, *python, *args], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert run.stderr.endswith("my builder ran\n")
