"""What a pod and a sweep need of the training step, checked without either."""

import gzip
import math
import time
from dataclasses import dataclass, replace
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
from test_training import SGD, batch, training

from benchmarks.scale import as_on_tpu, full_size_programs, pod
from gesture_jax.data.loader import random_batches
from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings, load_values
from gesture_jax.models.layers import Dropout
from gesture_jax.training.progress import read_history
from gesture_jax.training.schedule import Schedule
from gesture_jax.training.sharding import make_mesh

ROOT = Path(__file__).parents[1]


def test_every_full_size_network_lowers_for_256_tpus():
    with as_on_tpu():
        programs = {repr(program.task.model): program for _, program, _ in full_size_programs(pod(256, 8))}
        assert len(programs) >= 4
        for program in programs.values():
            text = program.trace().lower(lowering_platforms=("tpu",)).as_text()
            assert "mhlo.num_partitions = 256" in text and '{"fsdp"}' in text and "xbf16>" in text


@dataclass(frozen=True)
class Device:
    """What JAX asks of a device when it lays out a mesh."""

    id: int
    platform: str
    device_kind: str
    coords: tuple = ()
    slice_index: int = 0
    core_on_chip: int = 0


@pytest.mark.parametrize(
    ("kind", "topology"),
    [
        ("TPU v6 lite", (4, 4, 1)),
        ("TPU v6 lite", (16, 16, 1)),
        ("TPU v5p", (2, 2, 4)),
        ("TPU v5p", (4, 4, 4)),
    ],
)
def test_every_fsdp_that_divides_a_tpu_slice_gives_a_mesh(monkeypatch, kind, topology):
    devices = [Device(number, "tpu", kind, coords) for number, coords in enumerate(np.ndindex(topology))]
    monkeypatch.setattr(jax, "devices", lambda: devices)
    for fsdp in (2**power for power in range(int(math.log2(len(devices))) + 1)):
        mesh = make_mesh(fsdp)
        assert mesh.shape["fsdp"] == fsdp and set(mesh.devices.flat) == set(devices)


def test_two_gpu_nodes_give_a_mesh_that_shares_the_state_within_each(monkeypatch):
    devices = [Device(number, "gpu", "NVIDIA H100", slice_index=number // 4) for number in range(8)]
    monkeypatch.setattr(jax, "devices", lambda: devices)
    assert [{device.slice_index for device in group} for group in make_mesh(4).devices] == [{0}, {1}]


def test_the_hosts_of_a_pod_are_refused_unless_they_have_joined_a_job(monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    with pytest.raises(UserError, match="GESTURE_JAX_COORDINATOR=auto"):
        make_mesh()


@pytest.mark.parametrize("config", sorted(path.stem for path in ROOT.glob("configs/[!_]*.py")))
def test_every_config_divides_over_1_4_8_and_256_devices(config):
    values = load_values(config)
    for stream in values["streams"].values() if "streams" in values else [values]:
        schedule = Schedule(**stream["train"])
        for devices in (1, 4, 8, 256):
            size, passes = schedule.split_batch(devices)
            assert size % (devices * passes) == 0 <= size - schedule.batch_size < devices * passes


def test_runs_that_differ_in_continuous_settings_share_their_programs():
    def lowered(**changes):
        overrides = {f"streams.skeleton.{key.replace('__', '.')}": text for key, text in changes.items()}
        settings = load_settings("quickstart:streams=skeleton", overrides)
        program = settings.program("skeleton", 3, make_mesh())
        return program.jitted, program.trace().lower().as_text()

    fields = ("learning_rate", "weight_decay", "clip_norm", "label_smoothing", "epochs")
    other = {f"train__{field}": "0.123" for field in fields}
    assert lowered() == lowered(dropout="0", **other)


def test_scaling_the_batch_scales_the_rate_and_keeps_the_epochs_and_a_devices_load():
    plain, scaled = (
        load_settings("isogd:streams=rgb+pose", {"batch_scale": factor}) for factor in ("1", "4")
    )
    for name, growth in (("rgb", 4), ("pose", 2)):  # SGD and Adam
        one, four = (settings.program(name, 5, pod(1), clips=10**6) for settings in (plain, scaled))
        assert four.batch_size == 4 * one.batch_size and four.device_batch == one.device_batch
        assert four.hyperparameters.learning_rate == pytest.approx(growth * one.hyperparameters.learning_rate)
        assert four.steps == pytest.approx(one.steps / 4, abs=1)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, dropout, train):
        x = nn.BatchNorm(use_running_average=not train)(x)
        for _ in range(4):
            x = nn.tanh(nn.Dense(32)(x))
        return Dropout()(x, dropout, train)


class Deep(nn.Module):
    dropout: float = 0.2

    @nn.compact
    def __call__(self, x, train):
        for _ in range(4):
            x = Block()(x, self.dropout, train)
        return x, {}


def test_rematerialising_takes_less_memory_for_the_same_update():
    plain = training(model=Deep(), schedule=replace(SGD, batch_size=4096))
    lean = replace(plain, schedule=replace(plain.schedule, remat=True))
    unoptimised = {"xla_backend_optimization_level": 0}
    steps = [program.trace().lower().compile(unoptimised) for program in (plain, lean)]
    before, after = (step.memory_analysis().temp_size_in_bytes for step in steps)
    assert after < 0.7 * before
    states = [step(plain.init(), batch(0, 4096), plain.hyperparameters)[0] for step in steps]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *states)


def test_a_host_makes_only_its_rows_of_each_batch():
    def make(example, rng):
        return {"clip": example, "draw": rng.random()}

    whole = random_batches(range(10), make, 1, 0, 4, 0)
    second = [next(whole) for _ in range(6)][5]
    share = next(random_batches(range(10), make, 1, 0, 4, 5, rows=[0, 3]))
    jax.tree.map(lambda rows, all_rows: np.testing.assert_array_equal(rows, all_rows[[0, 3]]), share, second)


def test_a_run_records_its_wait_for_input_and_can_be_profiled(tmp_path):
    def slow(size, first):
        for step in range(12):
            time.sleep(0.1 * (step == 2))
            yield batch(step)

    training(batches=slow, steps=12, profile=True).run(tmp_path, "test")
    waits = [row["input_wait"] * row["seconds"] for row in read_history(tmp_path)]
    assert np.argmax(waits) == 2 and waits[2] >= 0.1
    trace = gzip.decompress(next(tmp_path.glob("profile/**/perfetto_trace.json.gz")).read_bytes())
    assert b"PjitFunction(update)" in trace
