import json
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from stored_formats import ARCHIVES, CLASSES, recordings, unpack

from gesture_jax import Recognizer
from gesture_jax.errors import UserError
from gesture_jax.evaluation.fusers import FUSERS, Member
from gesture_jax.evaluation.scoring import score_views
from gesture_jax.formats.encoding import EncodedFrames
from gesture_jax.inference.exporting import folder, onnx
from gesture_jax.inference.exporting.programs import Exportable
from gesture_jax.inference.inputs import as_source
from gesture_jax.inference.manifest import FORMAT_VERSION
from gesture_jax.inference.saved_model import load_model
from gesture_jax.models.registry import NETWORKS
from tests.test_models import CLIPS, network, normal, random_variables

ROOT = Path(__file__).parents[1]

# Follows docs/export.md, from the views of a clip to the fused probabilities.
CONSUMER = """
import json, sys
import numpy as np
from scipy.special import log_softmax, logsumexp

def run(name, x):
    if sys.argv[1] == "onnx":
        import onnxruntime
        return onnxruntime.InferenceSession(name + ".onnx").run(None, {"input": x})[0]
    import jax
    return np.asarray(jax.export.deserialize(bytearray(open(name + ".jaxexport", "rb").read())).call(x))

about, scores = json.load(open("export.json")), {}
for name in about["fusion"]["streams"]:
    stream, views = about["streams"][name], np.load("../views.npz")[name]
    assert [len(views), *views.shape[1:]] == [stream["views"], *stream["input"]["shape"][1:]]
    votes = log_softmax(run("streams/" + name, views), axis=1)
    if stream["mirrored_classes"]:
        votes[len(votes) // 2 :] = votes[len(votes) // 2 :, stream["mirrored_classes"]]
    scores[name] = votes.max(0) if stream["vote"] == "max" else logsumexp(votes, 0) - np.log(len(votes))
fused = np.exp(run("fusion", np.float32([list(scores.values())] * 3)))
np.savez("../outputs.npz", fused=fused[-1], **scores)
assert not any(name.startswith(("gesture_jax", "flax")) for name in sys.modules)
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpack(ARCHIVES / f"format_{FORMAT_VERSION}.tar.xz", tmp_path_factory.mktemp("stored"))


@pytest.mark.parametrize("form", ["stablehlo", "onnx"])
def test_exported_networks_match_in_a_process_without_this_package(stored, tmp_path, form):
    model, out, given = load_model(stored), tmp_path / "out", recordings()
    assert folder.export_model(model, out, [form]) == []
    manifest, views, expected = model.manifest, {}, {}
    for name, stream in manifest.streams.items():
        producer, sampler = manifest.modalities.producer(name), manifest.sampler(name)
        encoded = producer.encode(producer.load({kind: as_source(kind, x) for kind, x in given.items()}))
        views[name] = sampler.views(EncodedFrames(encoded[name], producer.codecs[name]))
        outputs = score_views(manifest.classifier(name), sampler, model.streams[name], views[name][None])
        expected[name] = outputs[stream.vote][0]
    expected["fused"] = [dict(Recognizer(model).predict(**given).top)[name] for name in CLASSES]
    np.savez(tmp_path / "views.npz", **views)

    subprocess.run([sys.executable, "-c", CONSUMER, form], cwd=out, check=True)
    for name, values in expected.items():
        np.testing.assert_allclose(np.load(tmp_path / "outputs.npz")[name], values, atol=1e-4, rtol=0)
    assert json.loads((out / "export.json").read_text())["classes"] == list(CLASSES)
    for file in out.rglob("*.*"):
        assert not any(str(path).encode() in file.read_bytes() for path in (ROOT, sys.prefix, stored)), file


def test_a_network_that_cannot_be_converted_is_named_and_the_rest_are_written(stored, tmp_path, monkeypatch):
    def convert(program):
        if program.name == "streams/depth":
            raise onnx.ConversionError("no such layer")
        return {".onnx": b"network"}

    monkeypatch.setitem(folder.WRITERS, "onnx", convert)
    failures = folder.export_model(load_model(stored), tmp_path, ["onnx"])
    assert failures == ["streams/depth has no onnx file: no such layer"]
    streams = json.loads((tmp_path / "export.json").read_text())["streams"]
    assert (streams["depth"]["files"], streams["rgb"]["files"]) == ([], ["streams/rgb.onnx"])
    assert {path.stem for path in tmp_path.rglob("*.onnx")} == {"rgb", "saliency", "skeleton", "fusion"}


def assert_converts(module, shape, capfd):
    x = normal(2, *shape)
    variables = random_variables(module, x)

    def apply(x):
        return jax.tree.leaves(module.apply(variables, x))[0]

    model = onnx.to_onnx(Exportable("network", apply, jax.ShapeDtypeStruct(shape, np.float32)))[".onnx"]
    (output,) = onnxruntime.InferenceSession(model).run(None, {"input": x})
    np.testing.assert_allclose(output, jax.jit(apply)(x), atol=1e-4, rtol=1e-4)
    assert "onnxruntime" not in capfd.readouterr().err


@pytest.mark.parametrize("name", [name for name in NETWORKS if name.endswith("_small")])
def test_each_design_of_network_converts_to_onnx(name, capfd):
    assert_converts(network(name, num_classes=5), CLIPS[name], capfd)


@pytest.mark.parametrize("method", FUSERS)
def test_each_fusion_converts_to_onnx(method, capfd):
    votes = {"rgb": "max", "flow": "max", "depth": "mean", "saliency": "mean", "pose": "mean"}
    members = tuple(Member(name, weight, vote) for weight, (name, vote) in enumerate(votes.items(), 1))
    assert_converts(FUSERS[method](members), (len(members), 4), capfd)


class JointAttention(nn.Module):
    @nn.compact
    def __call__(self, x):
        bones = x - jnp.take(x, np.array([0, 0, 1, 2, 1]), axis=2)
        x = jnp.where(x > -1, x, jnp.sqrt(jnp.square(bones).sum(-1, keepdims=True) + 1e-6))
        x = jnp.einsum("btvc,vw->btwc", x, self.param("edges", nn.initializers.ones, (5, 5)))
        return nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x)).mean(axis=(1, 2))


def test_graph_and_attention_layers_convert_to_onnx(capfd):
    assert_converts(JointAttention(), (6, 5, 4), capfd)


def test_the_converters_own_failure_is_passed_on():
    opaque = Exportable(
        "opaque",
        lambda x: jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x),
        jax.ShapeDtypeStruct((3,), np.float32),
    )
    with pytest.raises(onnx.ConversionError, match="pure_callback"):
        onnx.to_onnx(opaque)


def test_a_folder_in_use_is_left_alone(stored):
    with pytest.raises(UserError, match="in use"):
        folder.export_model(load_model(stored), stored / "model", ["stablehlo"])
    assert not (stored / "model/export.json").exists()
