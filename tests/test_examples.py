"""The files of docs/examples, used from another folder, with each command in a new process."""

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import flax.linen as nn
import numpy as np
import pytest

import gesture_jax as gj
from data_builders.synthetic_scene import Scene
from gesture_jax import cli
from gesture_jax.errors import UserError
from gesture_jax.tuning import summary
from gesture_jax.tuning.records import SweepSpec, Trial

ROOT = Path(__file__).parents[1]
FILES = [f"code/my_{kind}.py" for kind in ("modality", "network")]
PLUGINS = [f"--plugin={file}" for file in FILES]
STREAMS = ("change", "skeleton_MyNetwork")
CONFIG = [
    f"--config=code/my_dataset.py:streams={'+'.join(STREAMS)}",
    "--config.data.source=raw",
    "--config.data.dir=built",
    "--config.modalities.skeleton.layout=code/my_layout.json",
    "--config.modalities.change.cells=6",
    "--config.validation_folds=1",
    "--config.refit=false",
    *(f"--config.streams.{name}.train.steps=40" for name in STREAMS),
]
ARMS = [8, 11, 12, 13, 14, 15, 16]  # among Human3.6M's joints


def python(folder, *args, path=(ROOT,)):
    """With -P, the current folder is not on the path, as for the installed script."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run([sys.executable, "-P", *args], cwd=folder, env=env, capture_output=True, text=True)


def output(folder, *args, **options):
    run = python(folder, *args, **options)
    assert run.returncode == 0, run.stderr
    return run.stdout


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's folder, in which all four examples have trained together. Subject 9 is new to the model."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "docs/examples", folder / "code")
    save = runpy.run_path(str(ROOT / "docs/tutorial/synthetic.py"))["save"]
    for label in ("wave", "clap"):
        for subject in (1, 2, 3, 4, 5, 9):
            scene = Scene(0, subject, label, 0)
            stem = folder / ("new" if subject == 9 else "raw") / f"{label}_{subject}"
            save(stem.with_suffix(".mp4"), scene.video()[::2])
            np.save(stem.with_suffix(".npy"), scene.joints()[::2, ARMS])
    output(folder, "-m", "gesture_jax", "main", "--workdir=run", *PLUGINS, *CONFIG)
    return folder


def test_the_examples_train_and_label_new_clips(project):
    results = json.loads((project / "run/results.json").read_text())
    assert (results["dataset"], results["test_clips"], results["fused"]["top1"]) == ("signs", 2, 1)
    model = json.loads((project / "run/model/model.json").read_text())
    assert model["streams"]["skeleton_MyNetwork"]["network"] == "MyNetwork"
    assert model["modalities"]["change"] == {"cells": 6}
    assert model["modalities"]["skeleton"]["layout"]["parents"] == [0, 0, 1, 2, 0, 4, 5]

    clips = ["new/clap_9.mp4", "new/wave_9.mp4", "--skeleton=new/clap_9.npy", "--skeleton=new/wave_9.npy"]
    lines = output(project, "-m", "gesture_jax", "predict", "--model=run", "--json", *PLUGINS, *clips)
    answers = [(answer["label"], answer["absent"]) for answer in map(json.loads, lines.splitlines())]
    assert answers == [("clap", []), ("wave", [])]


OBJECTS = """
import sys
import gesture_jax as gj
from gesture_jax import predict
from gesture_jax.errors import UserError

try:
    predict.main(["--model=run", "new/wave_9.mp4"])
except UserError as error:
    print(error)

gj.register = lambda thing: thing  # so that importing the examples registers nothing
sys.path.append("code")
from my_modality import Change
from my_network import MyNetwork

for objects in ([Change], [MyNetwork]):
    try:
        print(gj.Recognizer.load("run", objects=objects).predict(skeleton="new/wave_9.npy").label)
    except UserError as error:
        print(error)
"""


def test_a_model_says_which_objects_it_needs_and_takes_them_from_the_caller(project):
    first, second, label = output(project, "-c", OBJECTS).splitlines()
    assert "needs the producer 'change'" in first
    assert "--plugin FILE.py" in first and "objects=[...]" in first
    assert "needs the network 'MyNetwork'" in second
    assert label == "wave"


def test_an_installed_package_needs_no_option_and_export_takes_plugins(project, tmp_path):
    write(tmp_path / "signs-1.dist-info/METADATA", "Name: signs\nVersion: 1\n")
    write(tmp_path / "signs-1.dist-info/entry_points.txt", "[gesture_jax]\nsigns = my_network\n")
    shutil.copy(project / "code/my_network.py", tmp_path)
    export = ["export", "--model=run", "--out=exported", "--format=stablehlo", PLUGINS[0]]
    output(project, "-m", "gesture_jax", *export, path=(ROOT, tmp_path))
    streams = json.loads((project / "exported/export.json").read_text())["streams"]
    assert streams["skeleton_MyNetwork"]["input"]["shape"][2:] == [7, 4]
    assert streams["change"]["input"]["shape"][2:] == [36]


def test_a_sweep_hands_its_plugins_to_the_workers_and_to_the_best_trials_command(tmp_path):
    write(tmp_path / "mine.py", "import sys\nif 'worker' in sys.modules['__main__'].__file__: sys.exit(42)")
    sweep = ["sweep", "--config=quickstart", "--workdir=sweep", "--trials=1", "--plugin=mine.py"]
    assert "ended with exit code 42" in python(tmp_path, "-m", "gesture_jax", *sweep).stderr
    job = SweepSpec("quickstart", {}, "default", ("my file.py",))
    assert "--plugin=my file.py" in shlex.split(summary.command(tmp_path, job, Trial(number=0, params={})))


BOTH = """
import os, sys
sys.path.insert({place}, os.getcwd())
import gesture_jax
from importlib.util import find_spec
for name in ("configs.mine", "configs.g3d", "data_builders.mine", "data_builders.g3d"):
    print(find_spec(name).origin)
"""
MODULES = ("configs/mine.py", "configs/g3d.py", "data_builders/mine.py", "data_builders/g3d.py")


@pytest.mark.parametrize("place", [0, 99], ids=["theirs first, as in a notebook", "ours first"])
def test_a_users_configs_and_builders_import_beside_ours(tmp_path, place):
    for package in ("configs", "data_builders"):
        write(tmp_path / package / "__init__.py")
        write(tmp_path / package / "mine.py")
    found = output(
        tmp_path, "-S", "-c", BOTH.format(place=place)
    ).splitlines()  # -S hides an editable install
    assert found == [str(folder / name) for folder, name in zip((tmp_path, ROOT) * 2, MODULES, strict=True)]


def test_mistakes_with_plugins_are_named(tmp_path, monkeypatch):
    class Twice(nn.Module):
        width: int

    streams = [gj.Stream("pose", partial(Twice, width=1)), gj.Stream("skeleton", partial(Twice, width=2))]
    with pytest.raises(UserError, match="Two different networks are named Twice"):
        gj.train([], tmp_path, streams=streams)
    monkeypatch.setattr(sys, "path", [*sys.path])
    with pytest.raises(UserError, match="there is none at my_network"):
        cli.run_plugins(["my_network"])
