"""What earlier releases wrote still opens, and a model folder that is not sound gives one clear error."""

import hashlib
import json
import shutil
from contextlib import closing

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from stored_formats import (
    ARCHIVES,
    STEP,
    filled,
    open_dataset,
    probabilities,
    recordings,
    training_state,
    unpack,
)

from gesture_jax import Recognizer
from gesture_jax.errors import UserError
from gesture_jax.inference.manifest import FORMAT_VERSION
from gesture_jax.training.checkpoints import Checkpoints

WEIGHTS = "streams/skeleton.safetensors"
BIAS = "params/network/head/bias"


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path_factory):
    return unpack(ARCHIVES / f"format_{request.param}.tar.xz", tmp_path_factory.mktemp("stored"))


def test_a_stored_model_gives_the_same_answers(stored):
    found = probabilities(Recognizer.load(stored))
    for inputs, expected in json.loads((stored / "expected.json").read_text()).items():
        assert found[inputs] == pytest.approx(expected, abs=1e-3), inputs
        assert 0.01 < np.ptp(list(expected.values())) < 0.99  # neither blind nor saturated


def test_a_stored_checkpoint_restores(stored):
    shapes, shardings = training_state()
    with closing(Checkpoints(stored / "checkpoints")) as checkpoints:
        assert checkpoints.latest_step == STEP
        state = checkpoints.restore(shapes, shardings)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), state, filled(shapes))


def test_a_stored_dataset_is_read_without_building_it_again(stored):
    dataset, given = open_dataset(stored / "data", lambda *_: pytest.fail("built again")), recordings(2)
    frames = {name: dataset.records(name)["only"][np.arange(2)] for name in ("rgb", "depth", "skeleton")}
    np.testing.assert_allclose(frames["skeleton"], given["skeleton"], atol=1e-6)
    np.testing.assert_allclose(frames["depth"], given["depth"], atol=1)
    luma = np.array([0.299, 0.587, 0.114])  # JPEG blurs the colours of noise
    assert np.abs(frames["rgb"] @ luma - given["video"] @ luma).mean() < 5


def seal(model):
    """Makes the checksums fit, as the author of a bad model would."""
    files = [model / "model.json", *model.rglob("*.safetensors")]
    lines = [
        f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.relative_to(model).as_posix()}" for f in files
    ]
    (model / "SHA256SUMS").write_text("\n".join(lines))


def edit(model, key, value):
    manifest = holder = json.loads((model / "model.json").read_text())
    *parents, leaf = key.split(".")
    for name in parents:
        holder = holder.setdefault(name, {})
    holder[leaf] = value
    (model / "model.json").write_text(json.dumps(manifest))
    seal(model)


@pytest.fixture
def model(stored, tmp_path):
    """The skeleton stream alone, which loads quickly."""
    model = shutil.copytree(stored / "model", tmp_path / "model")
    edit(
        model, "streams", {"skeleton": json.loads((model / "model.json").read_text())["streams"]["skeleton"]}
    )
    save_file({"params/sharpness": np.zeros((), np.float32)}, model / "fusion.safetensors")
    edit(model, "sharpness", {"skeleton": 1})
    edit(model, "fusion", "logits")
    return model


def refusal(model):
    with pytest.raises(UserError) as error:
        Recognizer.load(model).predict(skeleton=recordings()["skeleton"])
    assert "\n" not in str(error.value)
    return str(error.value)


def test_classes_can_be_renamed_if_the_checksums_follow(model):
    edit(model, "classes", ["a", "b", "c"])
    assert Recognizer.load(model).predict(skeleton=recordings()["skeleton"]).label in "abc"


@pytest.mark.parametrize("name", ["model.json", "fusion.safetensors", WEIGHTS, "SHA256SUMS"])
def test_a_missing_cut_or_flipped_file_is_named(model, name):
    content = np.fromfile(model / name, np.uint8)
    for position in (0, 20) if name == "SHA256SUMS" else np.linspace(0, len(content) - 1, 7, dtype=int):
        (content ^ (np.arange(len(content)) == position)).tofile(model / name)
        assert name in refusal(model)
    content[:50].tofile(model / name)
    assert name in refusal(model)
    (model / name).unlink()
    assert name in refusal(model)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("format_version", FORMAT_VERSION + 1, "Upgrade"),
        ("format_version", "one", "format_version"),
        ("classes", [], "classes"),
        ("classes", ["a", "a", "b"], "same name"),
        ("classes", ["a", "b"], r"is float32[3], and model.json says that it is float32[2]"),
        ("fusion", "os.system", "no fusion"),
        ("fusion", "fitted", "'params/shift' is absent"),
        ("sharpness", {"skeleton": float("nan")}, "sharpness"),
        ("sharpness", {"other": 1}, "sharpness"),
        ("streams", {}, "streams"),
        ("streams.skeleton.network", "os.system", "network 'os.system', which is not part"),
        ("streams.skeleton.network", "c3d", "network cannot be"),
        ("streams.skeleton.sampling.frames", 10**9, "too large"),
        ("streams.skeleton.sampling.frames", -1, "frames"),
        ("streams.skeleton.surprise", 1, "surprise"),
        ("modalities.person.size", 10**6, "person.size"),
        ("modalities.skeleton.layout", "kinect_v2", "model.json says"),
    ],
)
def test_absurd_settings(model, key, value, cause):
    edit(model, key, value)
    assert cause in refusal(model)


def test_a_stream_cannot_name_a_file_outside_the_folder(model):
    stream = json.loads((model / "model.json").read_text())["streams"]["skeleton"]
    edit(model, "streams", {"../streams/skeleton": stream})
    assert "pattern" in refusal(model)


@pytest.mark.parametrize("text", ["[]", "null", "[" * 100_000], ids=["list", "null", "deep"])
def test_json_that_is_no_manifest(model, text):
    (model / "model.json").write_text(text)
    assert "model.json is damaged" in refusal(model)


@pytest.mark.parametrize(
    ("key", "tensor", "cause"),
    [
        (BIAS, None, "is absent"),
        (BIAS, np.zeros(4, np.float32), "is float32[4]"),
        (BIAS, np.zeros(3, np.int8), "is int8[3]"),
        (BIAS, np.full(3, np.inf, np.float32), "is not finite"),
        ("params", np.zeros(1, np.float32), "says that it is absent"),
        ("params/network/head/kernel", np.full((128, 3), 3e38, np.float32), "scores are not finite"),
    ],
)
def test_wrong_tensors(model, key, tensor, cause):
    tensors = load_file(model / WEIGHTS) | {key: tensor}
    save_file({name: array for name, array in tensors.items() if array is not None}, model / WEIGHTS)
    seal(model)
    assert cause in refusal(model)
