import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from gesture_jax.models.registry import NETWORKS, make_network
from gesture_jax.transforms.body import LAYOUTS

KEY = jax.random.key(0)
CLIPS = {  # none has three channels, which no network may assume
    "inception_v3": (3, 224, 224, 10),
    "inception_small": (3, 32, 32, 10),
    "c3d": (32, 112, 112, 1),
    "c3d_small": (8, 24, 24, 2),
    "resnext101": (16, 112, 112, 1),
    "resnext_small": (8, 24, 24, 4),
    "resnet18": (16, 112, 112, 1),
    "resnet50": (16, 112, 112, 1),
    "lstm": (20, 51),
    "lstm_small": (12, 30),
    "tcn": (64, 102),
    "tcn_small": (12, 30),
    "geometric": (32, 17, 4),
    "geometric_small": (12, 17, 4),
    "stgcn": (32, 17, 4),
    "stgcn_small": (12, 17, 4),
    "pointnet": (32, 128, 4),
    "pointnet_small": (8, 10, 5),
}


def network(name, **options):
    return make_network(name, layout=LAYOUTS["h36m"], **options)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def random_variables(module, x):
    """Unlike `init`, compiles nothing and leaves no tensor at zero."""
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key in ("scale", "var"):
            return rng.uniform(0.5, 1.5, leaf.shape).astype(np.float32)
        return rng.normal(
            0, (leaf.shape[-1] / leaf.size) ** 0.5 if leaf.ndim > 1 else 0.1, leaf.shape
        ).astype(np.float32)

    return jax.tree.map_with_path(draw, jax.eval_shape(module.init, KEY, x))


def training_pass(module):
    """Gives the loss with the new statistics, and the gradients."""

    def loss(params, variables, x, key=KEY):
        (logits, _), state = module.apply(
            {**variables, "params": params}, x, train=True, rngs={"dropout": key}, mutable="batch_stats"
        )
        return -jnp.diagonal(jax.nn.log_softmax(logits)).mean(), state.get("batch_stats", {})

    return jax.jit(jax.value_and_grad(loss, has_aux=True))


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("backend", ["cpu", "tpu"])
def test_contract(name, backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    module, twin = (network(name, num_classes=7, dropout=0.5, dtype=jnp.bfloat16) for _ in range(2))
    assert module == twin and hash(module) == hash(twin)

    x = jax.ShapeDtypeStruct((2, *CLIPS[name]), jnp.float32)
    rngs = {"params": KEY, "dropout": KEY}
    traced = jax.jit(lambda x: module.init_with_output(rngs, x, train=True)).trace(x)
    (logits, outputs), variables = traced.out_info
    assert (logits.shape, logits.dtype) == ((2, 7), jnp.float32)
    assert outputs["features"].shape == (2, variables["params"]["head"]["kernel"].shape[0])
    assert set(variables) <= {"params", "batch_stats"}
    assert {leaf.dtype for leaf in jax.tree.leaves(variables)} == {np.dtype("float32")}
    heavy = ("dot_general", "conv_general_dilated", "custom_vjp_call")
    products = [step for step in traced.jaxpr.eqns if step.primitive.name in heavy]
    if backend != "cpu":  # its kernels multiply in float32
        # The head stays in float32, and so does a product that asks for the highest precision.
        rounded = [step for step in products[:-1] if "HIGHEST" not in str(step.params.get("precision"))]
        assert {step.outvars[0].aval.dtype for step in rounded} == {np.dtype(jnp.bfloat16)}
        assert len(rounded) == len(products) - 1 or name.startswith("geometric")


@pytest.mark.parametrize(
    ("name", "clip", "classes", "count"),
    [
        ("inception_v3", (1, 224, 224, 3), None, 21_785_568),
        ("c3d", (16, 112, 112, 3), 101, 78_409_573),
        ("c3d", (32, 112, 112, 3), 249, 112_570_361),
        ("resnext101", (16, 112, 112, 3), None, 47_521_216),
        ("lstm", (20, 51), None, 1_366_016),
    ],
)
def test_parameter_count(name, clip, classes, count):
    module = NETWORKS[name](num_classes=classes or 1)
    params = jax.eval_shape(module.init, KEY, np.zeros((1, *clip), np.float32))["params"]
    if classes is None:
        del params["head"]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == count


@pytest.mark.parametrize("name", [name for name in NETWORKS if name.endswith("_small")])
def test_training_reaches_every_variable_and_lowers_the_loss(name):
    module, x = network(name, num_classes=4, dropout=0.2), normal(4, *CLIPS[name])
    variables, step = random_variables(module, x), training_pass(module)
    params, before = variables["params"], variables.get("batch_stats", {})  # the LSTM has no BatchNorm
    (loss, statistics), gradients = jax.device_get(step(params, variables, x, KEY))

    assert all(np.abs(leaf).max() > 0 for leaf in jax.tree.leaves(gradients))
    assert not any(jax.tree.leaves(jax.tree.map(np.array_equal, statistics, before)))
    assert step(params, variables, x, jax.random.key(1))[0][0] != loss  # dropout
    rate = 1e-3 / sum(np.square(leaf).sum() for leaf in jax.tree.leaves(gradients))
    moved = jax.tree.map(lambda value, gradient: value - rate * gradient, params, gradients)
    assert loss - step(moved, variables, x, KEY)[0][0] == pytest.approx(1e-3, rel=0.2)


def test_inception_averages_the_logits_of_independent_snippets():
    module, x = NETWORKS["inception_small"](num_classes=4, blocks=()), normal(2, 3, 16, 16, 3)
    variables, apply = random_variables(module, x), jax.jit(module.apply)
    alone = [apply(variables, x[:, [snippet]])[0] for snippet in range(3)]
    np.testing.assert_allclose(apply(variables, x)[0], np.mean(alone, axis=0), atol=1e-5)


def test_partial_batch_norm_trains_only_the_first_one():
    module = NETWORKS["inception_small"](num_classes=4, blocks=("Mixed_6a",), partial_bn=True)
    x = normal(4, 1, 32, 32, 3)
    variables = random_variables(module, x)
    (_, statistics), gradients = jax.device_get(training_pass(module)(variables["params"], variables, x))

    before = flatten_dict(variables["batch_stats"])
    assert {key[0] for key, new in flatten_dict(statistics).items() if (new != before[key]).any()} == {"stem"}
    for key, gradient in flatten_dict(gradients).items():
        assert gradient.any() == ("norm" not in key or key[0] == "stem"), key


def test_lstm_matches_pytorch_and_starts_with_an_open_forget_gate():
    torch = pytest.importorskip("torch")
    module, x = NETWORKS["lstm"](num_classes=4, width=16), normal(2, 9, 5)
    variables = jax.jit(module.init)(KEY, x)
    np.testing.assert_array_equal(variables["params"]["layer1"]["input"]["bias"], np.repeat([0, 1, 0, 0], 16))

    state = {}
    for index in range(3):
        layer = jax.tree.map(np.array, variables["params"][f"layer{index + 1}"])
        state[f"weight_ih_l{index}"], state[f"weight_hh_l{index}"] = (
            layer["input"]["kernel"].T,
            layer["kernel"].T,
        )
        state[f"bias_ih_l{index}"], state[f"bias_hh_l{index}"] = layer["input"]["bias"], np.zeros(64)
    reference = torch.nn.LSTM(5, 16, num_layers=3, batch_first=True)
    reference.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    expected = reference(torch.tensor(x))[0].amax(dim=1).detach()
    np.testing.assert_allclose(jax.jit(module.apply)(variables, x)[1]["features"], expected, atol=1e-5)


def test_the_networks_import_without_the_optional_packages():
    absent = dict.fromkeys(["jaxtyping", "torch", "safetensors", "huggingface_hub"])
    block = f"import sys; sys.modules.update({absent})"
    result = subprocess.run(
        [sys.executable, "-c", f"{block}; import gesture_jax.models.registry"], check=False
    )
    assert result.returncode == 0
