import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

from gesture_jax.errors import UserError
from gesture_jax.formats.weights import load_tree
from gesture_jax.training.loop import Training
from gesture_jax.training.progress import read_history
from gesture_jax.training.schedule import Schedule, rate_factor
from gesture_jax.training.sharding import make_mesh
from gesture_jax.training.step import Classification, Hyperparameters, make_optimizer

SGD = Schedule(optimizer="sgd", decay="step", learning_rate=0.1, batch_size=8, epochs=1)


class Linear(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(3, bias_init=nn.initializers.ones, name="head")(x), {}


def batch(step, size=8):
    rng = np.random.default_rng(step)
    return {"input": rng.normal(size=(size, 4)).astype(np.float32), "label": rng.integers(3, size=size)}


def training(**changes):
    base = Training(
        model=Linear(),
        example=jax.ShapeDtypeStruct((4,), jnp.float32),
        batches=lambda size, first: (batch(step, size) for step in range(first, 10**6)),
        schedule=SGD,
        steps=50,
        seed=0,
        mesh=make_mesh(),
    )
    return replace(base, **changes)


@pytest.mark.parametrize("passes", [1, 4])
def test_sgd_follows_caffes_equations(passes):
    decay, clip, rate = 0.1, 0.3, 0.5
    program = training(
        schedule=replace(SGD, learning_rate=rate, weight_decay=decay, clip_norm=clip, passes=passes)
    )
    state = program.init()
    kernel, bias = (np.array(state.params["head"][name], float) for name in ("kernel", "bias"))
    velocity = np.zeros((5, 3))
    for step in range(3):
        x, labels = batch(step).values()
        odds = np.exp(x @ kernel + bias)
        error = (odds / odds.sum(1, keepdims=True) - np.eye(3)[labels]) / len(x)
        gradient = np.vstack([x.T @ error, error.sum(0)])
        gradient *= min(1, clip / np.linalg.norm(gradient))
        gradient[:4] += decay * kernel
        velocity = 0.9 * velocity - rate * gradient
        kernel, bias = kernel + velocity[:4], bias + velocity[4]
        state, _ = program(state, batch(step))
    np.testing.assert_allclose(state.params["head"]["kernel"], kernel, atol=1e-5)
    np.testing.assert_allclose(state.params["head"]["bias"], bias, atol=1e-5)


@pytest.mark.parametrize("clip", [0, 0.5])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_each_optimiser_equals_pytorchs_over_20_steps(optimizer, clip):
    torch = pytest.importorskip("torch")
    schedule = replace(SGD, optimizer=optimizer, weight_decay=0.1, clip_norm=clip)
    program = training(schedule=schedule, steps=40)
    state = program.init()
    theirs = {name: torch.tensor(np.array(x), requires_grad=True) for name, x in state.params["head"].items()}
    groups = [{"params": [theirs["kernel"]]}, {"params": [theirs["bias"]], "weight_decay": 0}]
    kind = partial(torch.optim.SGD, momentum=0.9) if optimizer == "sgd" else torch.optim.AdamW
    peer = kind(groups, lr=schedule.learning_rate, weight_decay=schedule.weight_decay)
    rates = torch.optim.lr_scheduler.StepLR(peer, step_size=10)
    for step in range(20):
        x, labels = map(torch.tensor, batch(step).values())
        peer.zero_grad()
        torch.nn.functional.cross_entropy(x @ theirs["kernel"] + theirs["bias"], labels).backward()
        torch.nn.utils.clip_grad_norm_(theirs.values(), clip or np.inf)
        peer.step()
        rates.step()
        state, _ = program(state, batch(step))
    for name, expected in theirs.items():
        np.testing.assert_allclose(state.params["head"][name], expected.detach(), atol=2e-5)


@pytest.mark.parametrize("name", ["sgd", "adam"])
def test_the_optimisers_state_keeps_the_tree_that_checkpoints_store(name):
    params, empty = {"kernel": jnp.ones(1)}, optax.EmptyState()
    moments = optax.TraceState(params) if name == "sgd" else optax.ScaleByAdamState(0, params, params)
    state = make_optimizer(name, "step", Hyperparameters(Classification(), clip_norm=1.0)).init(params)
    assert jax.tree.structure(state) == jax.tree.structure((empty, moments, optax.MaskedState(empty), empty))


def test_the_step_schedule_drops_as_published_on_isogd():
    schedule = replace(SGD, learning_rate=1e-4, batch_size=30, epochs=16.72)
    assert schedule.total_steps(35878) == pytest.approx(20000, abs=10)
    rates = [1e-4 * rate_factor("step", step, 20000) for step in (0, 4999, 5000, 10000, 19999)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-6, 1e-7])


def test_the_adaptive_rate_falls_only_on_a_plateau():
    def last_update(losses):
        optimizer, params = (
            make_optimizer("adam", "plateau", Hyperparameters(Classification(), steps=80)),
            {"kernel": jnp.ones(1)},
        )
        state = optimizer.init(params)
        for loss in losses:
            update, state = optimizer.update(params, state, params, value=loss)
        return float(update["kernel"][0])

    assert last_update(np.linspace(2, 1, 8)) == pytest.approx(1, abs=1e-3)
    assert last_update(np.ones(8)) == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize(
    ("devices", "expected"), [(1, (30, 10)), (4, (36, 3)), (8, (32, 2)), (256, (256, 1))]
)
def test_a_batch_is_rounded_up_to_divide(devices, expected):
    assert replace(SGD, batch_size=30, passes=10).split_batch(devices) == expected


def test_a_larger_device_takes_fewer_passes():
    assert replace(SGD, batch_size=128, passes=16).split_batch(devices=1, memory_multiple=8) == (128, 2)


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(tmp_path):
    def poisoned(size, first):
        for step in range(first, 50):
            yield batch(step) | ({"input": np.full((8, 4), np.nan, np.float32)} if step == 39 else {})

    with pytest.raises(UserError, match="diverged by step 40"):
        training(batches=poisoned).run(tmp_path / "broken", "test")
    assert [path.name for path in (tmp_path / "broken/checkpoints").iterdir()] == ["20"]
    resumed, whole = (training().run(tmp_path / name, "test") for name in ("broken", "whole"))
    jax.tree.map(np.testing.assert_array_equal, resumed, whole)
    assert [row["step"] for row in read_history(tmp_path / "broken")] == list(range(1, 51))


UPDATE = """
import sys, pathlib, jax, numpy as np
from gesture_jax.formats.weights import save_tree
from gesture_jax.models.c3d import C3D
from gesture_jax.models.classifier import Classifier
from test_training import make_mesh, training

folder, rng = pathlib.Path(sys.argv[1]), np.random.default_rng(0)
clips = {"input": rng.integers(256, size=(8, 4, 8, 8, 1), dtype=np.uint8), "label": np.arange(8) % 3}
network = C3D(3, stages=((8,), (16,)), pools=((2, 2, 2), (1, 1, 1)), dense=(64,), batch_norm=True)
for devices, fsdp in ((1, 1), (8, 1), (8, 4)):
    run = training(
        model=Classifier(network),
        example=jax.ShapeDtypeStruct((4, 8, 8, 1), np.uint8),
        batches=lambda size, first: iter([clips] * 2),
        steps=2,
        mesh=make_mesh(fsdp) if devices > 1 else jax.sharding.Mesh([jax.devices()[:1]], ("data", "fsdp")),
    )
    assert run.mesh.size == devices
    save_tree(folder / f"{devices}_{fsdp}.safetensors", run.run(folder / f"{devices}_{fsdp}", "test"))
"""


def test_one_and_eight_devices_make_the_same_update(tmp_path):
    tests = Path(__file__).parent
    env = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "8",
        "XLA_FLAGS": "--xla_backend_optimization_level=0",  # compiles sooner
        "PYTHONPATH": f"{tests.parent}{os.pathsep}{tests}",
    }
    subprocess.run([sys.executable, "-c", UPDATE, tmp_path], env=os.environ | env, check=True)
    alone, *spread = (
        flatten_dict(load_tree(tmp_path / f"{name}.safetensors")) for name in ("1_1", "8_1", "8_4")
    )
    assert np.abs(alone["params", "network", "head", "bias"]).max() > 1e-4  # it started at zero
    for other in spread:
        for name, array in alone.items():
            np.testing.assert_allclose(other[name], array, atol=1e-5, err_msg=str(name))
