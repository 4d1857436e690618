"""A tiny model, checkpoint and dataset as one release writes them, for later releases to open.

    python -m tests.stored_formats

writes tests/stored/format_N.tar.xz for the current model format. Once a format is released, its archive stays
as it is: a change that cannot read it needs a new format version, and then a new archive beside the old one.
"""

import json
import lzma
import math
import tarfile
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import ClassVar

import jax
import numpy as np

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.dataset import build_dataset
from gesture_jax.data.pool import produce_one
from gesture_jax.evaluation.fusers import FUSERS
from gesture_jax.inference.manifest import FORMAT_VERSION, Manifest
from gesture_jax.inference.recognizer import Recognizer
from gesture_jax.inference.saved_model import save_model
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.producer import Source
from gesture_jax.models.classifier import Classifier
from gesture_jax.models.lstm import LSTM
from gesture_jax.recipes.stream import StreamSpec
from gesture_jax.training.checkpoints import Checkpoints
from gesture_jax.training.program import TrainingStep
from gesture_jax.training.schedule import Schedule
from gesture_jax.training.sharding import make_mesh
from gesture_jax.transforms.sampling import Snippets, Track, Volume

ARCHIVES = Path(__file__).with_name("stored")
CLASSES = ("left", "right", "=other")
STEP = 7

_CROP = {"size": 32, "scales": (1.0,), "test_scale": 1.0}
STREAMS = {  # one of each family
    "rgb": StreamSpec(
        modality="rgb",
        network="inception_small",
        sampling=Snippets(segments=2, test_segments=3, **_CROP),
        mirror=True,
        vote="max",
    ),
    "saliency": StreamSpec(modality="saliency", network="resnext_small", sampling=Volume(frames=8, **_CROP)),
    "depth": StreamSpec(
        modality="depth", network="c3d_small", sampling=Volume(frames=8, **_CROP), weight=2.0
    ),
    "skeleton": StreamSpec(modality="skeleton", network="lstm_small", sampling=Track(frames=8)),
}


def waves(*shape):
    """Irregular values in -1..1 that repeat, so that the archive stays small."""
    return np.resize(np.sin(np.arange(1009.0) ** 2), shape).astype(np.float32)


def recordings(frames=5, height=36, width=40):
    return {
        "video": (127 + 100 * waves(frames, height, width, 3)).astype(np.uint8),
        "depth": (2000 + 300 * waves(frames, height, width)).astype(np.uint16),
        "skeleton": 2 + waves(frames, 17, 3),
    }


def filled(shapes):
    """Weights under which a signal neither dies nor explodes."""

    def fill(path, array):
        name, values = jax.tree_util.keystr(path[-1:], simple=True), waves(*array.shape)
        if name == "kernel":
            return values * np.float32(1.5 / math.sqrt(math.prod(array.shape[:-1])))
        centre = {"var": 1, "scale": 1, "std": 64, "count": STEP, "step": STEP}.get(name, 0)
        return np.asarray(centre + values / 10, array.dtype)

    return jax.tree.map_with_path(fill, shapes)


def write_model(folder):
    manifest = Manifest(
        dataset="stored",
        synthetic=True,
        classes=CLASSES,
        mirrored={"left": "right", "right": "left"},
        dtype="float32",
        modalities=Modalities(),
        streams=STREAMS,
        fusion="stacking",
        sharpness={"rgb": 0.5, "saliency": 1.0, "depth": 1.5, "skeleton": 3.0},
    )
    key, weights = jax.random.key(0), {}
    for name, stream in STREAMS.items():
        example = stream.example(manifest.modalities)
        init = partial(manifest.classifier(name).init, train=False)
        weights[name] = filled(jax.eval_shape(init, key, np.zeros((1, *example.shape), example.dtype)))
    scores = np.zeros((1, len(STREAMS), len(CLASSES)), np.float32)
    fusion = filled(jax.eval_shape(FUSERS["stacking"](manifest.members).init, key, scores))
    save_model(folder, manifest, weights, fusion)


def probabilities(recognizer):
    """With all inputs, and with each alone."""
    given = recordings()
    choices = {"all": given, **{kind: {kind: given[kind]} for kind in given}}
    return {name: dict(recognizer.predict(**inputs).top) for name, inputs in choices.items()}


def training_state():
    """The shapes and shardings of a tiny network's state."""
    model = Classifier(LSTM(num_classes=3, width=2, depth=1))
    schedule = Schedule(optimizer="adam", decay="plateau", learning_rate=1, batch_size=1, epochs=1)
    example = jax.ShapeDtypeStruct((4, 3), np.float32)
    return TrainingStep(model=model, example=example, schedule=schedule, mesh=make_mesh()).jitted[2:]


class Stored(GestureBuilder):
    """One clip of every input."""

    PROTOCOLS: ClassVar = {}

    @classmethod
    def find_clips(cls, source):
        inputs = {kind: Source(lambda *_, x=array: x, kind) for kind, array in recordings(2).items()}
        return [Clip("only", "left", inputs)]


def open_dataset(folder, runner):
    return build_dataset(Stored, "", folder, Modalities(), ["rgb", "depth", "skeleton"], runner=runner)


def _in_process(producer, jobs):
    for job in jobs:
        job.write(produce_one(producer, clip) for clip in job.fresh)


def _anonymous(member):
    member.mtime, member.uid, member.gid, member.uname, member.gname = 0, 0, 0, "", ""
    return None if member.name.endswith(".lock") else member


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_model(folder / "model")
        (folder / "expected.json").write_text(json.dumps(probabilities(Recognizer.load(folder)), indent=2))
        with closing(Checkpoints(folder / "checkpoints")) as checkpoints:
            checkpoints.save(STEP, filled(training_state()[0]))
        open_dataset(folder / "data", _in_process)
        ARCHIVES.mkdir(exist_ok=True)
        path = ARCHIVES / f"format_{FORMAT_VERSION}.tar.xz"
        with tarfile.open(path, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
            archive.add(folder, ".", filter=_anonymous)
    print(f"{path}: {path.stat().st_size} bytes")


def unpack(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder


if __name__ == "__main__":
    main()
