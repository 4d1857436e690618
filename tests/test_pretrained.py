import json
import sys

import huggingface_hub
import jax
import numpy as np
import pytest
from einops import rearrange, repeat
from flax.traverse_util import flatten_dict
from safetensors.numpy import load_file, save_file

from gesture_jax.errors import UserError
from gesture_jax.models.pretrained import load_pretrained, transfer
from gesture_jax.models.pretrained.checkpoint import read_checkpoint
from gesture_jax.models.registry import NETWORKS

INCEPTION, RESNET18 = "timm/inception_v3.tv_in1k", "timm/resnet18.a1_in1k"


def blank(network, shape, classes=5, **options):
    """A network, and the shapes of its variables for clips of `shape`."""
    module = NETWORKS[network](num_classes=classes, **options)
    return module, jax.eval_shape(module.init, jax.random.key(0), np.zeros((1, *shape), np.float32))


def random_like(variables, seed):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: rng.uniform(0.01, 0.1, leaf.shape).astype(np.float32), variables)


def normalised(pixels, pretrained):
    return ((pixels - np.array(pretrained.mean)) / pretrained.std).astype(np.float32)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def from_hub(repository):
    try:
        huggingface_hub.hf_hub_download(repository, "config.json")
        return huggingface_hub.hf_hub_download(repository, "model.safetensors")
    except OSError:
        pytest.skip(f"needs {repository} from the Hugging Face hub")


def middle_features(module, variables, clip, block):
    """The spatial mean of the middle time step after `block`, which temporal padding has not reached."""

    def run(variables, clip):
        state = module.apply(variables, clip, capture_intermediates=lambda layer, _: layer.name == block)[1]
        return state["intermediates"][block]["__call__"][0][0]

    volume = np.asarray(jax.jit(run)(variables, clip))
    return volume[len(volume) // 2].mean(axis=(0, 1))


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def references(torch):
    import torch_models

    return torch_models


@pytest.fixture(scope="module")
def timm(shared):
    return np.load(shared / "reference" / "timm_outputs.npz")


def test_inception_matches_timm(timm):
    from_hub(INCEPTION)
    module, variables = blank("inception_v3", (1, 224, 224, 3), classes=1000)
    pretrained = load_pretrained(INCEPTION, "inception_v3", variables, keep_head=True)
    clip = normalised(timm["image"][None, None], pretrained)
    logits, outputs = jax.jit(module.apply)(pretrained.variables, clip)
    np.testing.assert_allclose(outputs["features"][0], timm["inception_v3_features"], atol=1e-3)
    np.testing.assert_allclose(logits[0], timm["inception_v3_logits"], atol=1e-3)


def test_inflated_resnet18_matches_timm_on_a_still_video(timm):
    from_hub(RESNET18)
    module, variables = blank("resnet18", (16, 32, 32, 3), classes=1000)
    pretrained = load_pretrained(RESNET18, "resnet18", variables, keep_head=True)
    clip = repeat(normalised(timm["image"], pretrained), "h w c -> 1 t h w c", t=192)
    features = middle_features(module, pretrained.variables, clip, "layer4_1")
    head = pretrained.variables["params"]["head"]
    np.testing.assert_allclose(features, timm["resnet18_features"], atol=1e-3)
    np.testing.assert_allclose(features @ head["kernel"] + head["bias"], timm["resnet18_logits"], atol=1e-3)


def test_flow_stem_is_the_rgb_kernel_averaged_over_colours():
    rgb = load_file(from_hub(INCEPTION))["Conv2d_1a_3x3.conv.weight"]
    _, variables = blank("inception_v3", (1, 96, 96, 10))
    pretrained = load_pretrained(INCEPTION, "inception_v3", variables)
    expected = repeat(rgb.mean(axis=1) * 3 / 10, "o h w -> h w 10 o")
    assert_close(pretrained.variables["params"]["stem"]["conv"]["kernel"], expected)
    assert pretrained.mean == pretrained.std == (127.5,) * 10
    assert pretrained.variables["params"]["head"] == variables["params"]["head"]


@pytest.fixture(scope="module")
def c3d(torch, references, tmp_path_factory):
    """The PyTorch model, and its file in the old format that the published one has."""
    model, path = references.randomised(references.C3D(5)), tmp_path_factory.mktemp("c3d") / "c3d.pickle"
    torch.save(model.state_dict(), path, _use_new_zipfile_serialization=False)
    yield model, str(path)
    path.unlink()


def test_c3d_matches_pytorch_under_both_namings(torch, references, c3d, tmp_path):
    model, path = c3d
    pixels = np.random.default_rng(0).uniform(0, 255, (1, 16, 112, 112, 3))
    bgr = pixels[..., ::-1] - (90.25, 97.66, 101.41)
    with torch.no_grad():
        expected = model(torch.tensor(rearrange(bgr, "b t h w c -> b c t h w")).float()).numpy()

    module, variables = blank("c3d", pixels.shape[1:])
    pretrained = load_pretrained(path, "c3d", variables, keep_head=True)
    assert_close(jax.jit(module.apply)(pretrained.variables, normalised(pixels, pretrained))[0], expected)

    torch.save(references.numbered(model).state_dict(), tmp_path / "numbered.pth")
    numbered = load_pretrained(str(tmp_path / "numbered.pth"), "c3d", variables, keep_head=True)
    (tmp_path / "numbered.pth").unlink()
    assert jax.tree.all(jax.tree.map(np.array_equal, numbered.variables, pretrained.variables))


def test_c3d_adapts_to_32_frames_of_depth(c3d):
    model, path = c3d
    pretrained = load_pretrained(path, "c3d", blank("c3d", (32, 112, 112, 1))[1])
    params = pretrained.variables["params"]
    assert pretrained.mean == pytest.approx((96.44,)) and pretrained.std == (1.0,)
    grey = model.conv1.weight.detach().numpy().sum(axis=1)
    assert_close(params["stem"]["kernel"], rearrange(grey, "o t h w -> t h w 1 o"))

    still = np.random.default_rng(0).normal(size=(512, 4, 4)).astype(np.float32)
    expected = model.fc6.weight.detach().numpy() @ still.ravel()
    assert_close(repeat(still, "c h w -> (2 h w c)") @ params["fc6"]["kernel"], expected)

    with pytest.raises(UserError, match=r"fc6\.weight .* \(4096, 8192\)"):
        load_pretrained(path, "c3d", blank("c3d", (16, 64, 64, 3))[1])


def test_resnext101_matches_pytorch(torch, references, tmp_path):
    model, path = references.randomised(references.resnext(5)), tmp_path / "resnext-101-kinetics.pth"
    state = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save({"epoch": 200, "arch": "resnext-101", "state_dict": state, "optimizer": {}}, path)
    pixels = np.random.default_rng(0).uniform(0, 255, (1, 16, 56, 56, 3))
    centred = rearrange(pixels - (114.7748, 107.7354, 99.4750), "b t h w c -> b c t h w")
    with torch.no_grad():
        expected = model(torch.tensor(centred).float()).numpy()

    module, variables = blank("resnext101", pixels.shape[1:])
    pretrained = load_pretrained(str(path), "resnext101", variables, keep_head=True)
    path.unlink()
    assert_close(jax.jit(module.apply)(pretrained.variables, normalised(pixels, pretrained))[0], expected)


@pytest.mark.parametrize(("network", "width", "groups"), [("resnext101", 128, 32), ("resnet50", 64, 1)])
def test_inflated_bottlenecks_match_pytorch_on_a_still_video(
    torch, references, tmp_path, network, width, groups
):
    model = references.randomised(references.resnext(5, axes=2, depths=(2, 1), width=width, groups=groups))
    torch.save(model.state_dict(), tmp_path / "image.pt")
    pixels = np.random.default_rng(0).uniform(0, 255, (32, 32, 3))
    image = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        expected = model[:-1](torch.tensor(rearrange(image, "h w c -> 1 c h w")).float()).numpy()

    module, variables = blank(network, (32, 32, 32, 3), depths=(2, 1))
    pretrained = load_pretrained(str(tmp_path / "image.pt"), network, variables)
    clip = repeat(normalised(pixels, pretrained), "h w c -> 1 t h w c", t=32)
    assert_close(middle_features(module, pretrained.variables, clip, "layer2_0"), expected[0])


@pytest.fixture
def stem_only(tmp_path):
    """Loads the tensors of a ResNet without blocks, after the given changes; None removes one."""

    def load(changes, source=tmp_path / "model.safetensors"):
        norm = {f"bn1.{leaf}": np.ones(64) for leaf in ("weight", "bias", "running_mean", "running_var")}
        tensors = {"conv1.weight": np.ones((64, 3, 7, 7)), **norm, **changes}
        save_file({k: v for k, v in tensors.items() if v is not None}, tmp_path / "model.safetensors")
        return load_pretrained(str(source), "resnet18", blank("resnet18", (4, 16, 16, 3), depths=())[1])

    return load


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bn1.running_var": None}, r"bn1\.running_var is missing"),
        ({"bn1.bias": np.ones(32)}, r"bn1\.bias .* shape \(32,\)"),
        ({"conv1.weight": np.ones((64, 3, 5, 5))}, r"conv1\.weight .* shape \(64, 3, 5, 5\)"),
        ({"conv1.weight": np.ones(64)}, r"conv1\.weight .* shape \(64,\)"),
        ({"layer1.0.conv1.weight": np.ones(1)}, r"layer1\.0\.conv1\.weight .* no place"),
    ],
)
def test_a_wrong_tensor_is_named(stem_only, changes, message):
    with pytest.raises(UserError, match=message):
        stem_only(changes)


def test_a_folder_brings_its_preprocessing_and_any_float_type(stem_only, tmp_path):
    config = {"pretrained_cfg": {"mean": [0.2, 0.4, 0.6], "std": [1, 1, 0.2]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    pretrained = stem_only({"bn1.bias": np.full(64, 2, jax.numpy.bfloat16)}, source=tmp_path)
    assert pretrained.mean == pytest.approx((51, 102, 153))
    assert pretrained.std == pytest.approx((255, 255, 51))
    bias = pretrained.variables["params"]["stem"]["norm"]["bias"]
    assert bias.dtype == np.float32 and (bias == 2).all()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.pth", None, "does not exist"),
        ("cut.safetensors", b"12", "Cannot read"),
        ("weights.caffemodel", b"12", "Give a hub name"),
    ],
)
def test_an_unusable_file_is_explained(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_pretrained(str(tmp_path / name), "c3d", {})


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_code_is_not_run(torch, tmp_path, zipped):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"conv1.weight": Marker()}, tmp_path / "code.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match="pickled code"):
        load_pretrained(str(tmp_path / "code.pth"), "c3d", {})
    assert not (tmp_path / "ran").exists()


def test_an_old_torch_file_gives_its_views_and_is_refused_if_cut(torch, tmp_path):
    whole, path = torch.arange(12.0).reshape(3, 4), tmp_path / "old.pth"
    state = {"turned": whole.T, "part": torch.nn.Parameter(whole[1:, 2]), "count": torch.tensor(7)}
    torch.save({"epoch": 3, "state_dict": state}, path, _use_new_zipfile_serialization=False)
    read = {name: array.tolist() for name, array in read_checkpoint(str(path)).tensors.items()}
    assert read == {name: tensor.tolist() for name, tensor in state.items()}
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(UserError, match="damaged"):
        read_checkpoint(str(path))


def test_a_torch_file_without_torch_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "c3d.pth").touch()
    with pytest.raises(UserError, match="pip install torch"):
        load_pretrained(str(tmp_path / "c3d.pth"), "c3d", {})


def test_an_unreachable_hub_is_explained(monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"Cannot download timm/resnet18\.a1_in1k .*no route"):
        load_pretrained(RESNET18, "resnet18", {})


def test_a_network_without_published_weights_lists_those_with_them():
    with pytest.raises(UserError, match=r"c3d_small.*inception_v3"):
        load_pretrained(RESNET18, "c3d_small", {})


def test_transfer_keeps_the_features_of_a_grey_clip_and_takes_a_new_head():
    old_module, old = blank("c3d_small", (8, 16, 16, 3), classes=7)
    new_module, new = blank("c3d_small", (8, 16, 16, 1), classes=4)
    old, new = random_like(old, seed=0), random_like(new, seed=1)
    started = transfer(old, new)

    grey = np.random.default_rng(0).normal(size=(1, 8, 16, 16, 1)).astype(np.float32)
    expected = jax.jit(old_module.apply)(old, grey.repeat(3, axis=-1))[1]["features"]
    assert_close(jax.jit(new_module.apply)(started, grey)[1]["features"], expected)
    assert started["params"]["head"]["kernel"] is new["params"]["head"]["kernel"]
    assert flatten_dict(started).keys() == flatten_dict(new).keys()


@pytest.mark.parametrize(
    ("features", "depth", "message"),
    [
        (9, 2, r"params/layer1/input/kernel .* shape \(6, 512\)"),
        (6, 3, "layer3.* is missing"),
        (6, 1, "layer2.* no place"),
    ],
)
def test_transfer_names_the_tensor_that_differs(features, depth, message):
    stored = random_like(blank("lstm_small", (4, 6))[1], seed=0)
    with pytest.raises(UserError, match=message):
        transfer(stored, blank("lstm_small", (4, features), depth=depth)[1])
