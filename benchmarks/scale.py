"""Prints the tables of docs/results.md: what each `size=full` step asks of a TPU pod, on paper.

Sizes and operations are counted from the traced programs. Nothing runs, and no accelerator is needed.

python -m benchmarks.scale
python -m benchmarks.scale STREAM ...    # instead, compiles these for this machine, with and without `remat`
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import jax
from jax.sharding import AbstractMesh, AxisType

from gesture_jax.experiment.config import load_settings
from gesture_jax.recipes.catalogue import RECIPES
from gesture_jax.recipes.paper import STREAMS
from gesture_jax.training.program import TrainingStep
from gesture_jax.training.sharding import AXES, make_mesh

DEVICES = (8, 64, 256)
CLASSES = 249  # IsoGD's
FSDP = 8

# A TPU v5e, and what is assumed of it.
FLOPS = 0.4 * 197e12  # per second: a share of its bfloat16 peak
BANDWIDTH = 100e9  # bytes per second that a device sends in an all-reduce
SHORTEST_STEP = 1e-3  # seconds
DEVICES_PER_HOST = 8


def pod(devices: int, fsdp: int = 1) -> Any:
    return AbstractMesh((devices // fsdp, fsdp), AXES, axis_types=(AxisType.Auto,) * 2)


def as_on_tpu() -> Any:
    """The layers choose their formulation, and `dtype=auto` its precision, by the back end."""
    return mock.patch.object(jax, "default_backend", lambda: "tpu")


def full_size_programs(mesh: Any) -> Iterator[tuple[str, TrainingStep, int]]:
    """Each stream of each recipe: its name, its step, and how many frames it decodes for an example."""
    for recipe in RECIPES:
        settings = load_settings(f"isogd:recipe={recipe},size=full,streams={'+'.join(STREAMS)}")
        for name, stream in settings.streams.items():
            sampling: Any = stream.sampling
            frames = sampling.segments * sampling.stack if sampling.kind == "snippets" else sampling.frames
            pictures = 0 if sampling.light else frames
            yield f"{recipe} `{name}`", settings.program(name, CLASSES, mesh), pictures


def _bytes(shapes: Any) -> int:
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in jax.tree.leaves(shapes))


def _state_bytes(program: TrainingStep) -> int:
    """One device's weights, optimiser state and gradients."""
    _, _, shapes, shardings = program.jitted
    shards = jax.tree.map(lambda x, s: x.update(shape=s.shard_shape(x.shape)), shapes, shardings)
    return _bytes(shards) + _bytes(shards.params)


def _kept_bytes(program: TrainingStep, remat: bool) -> float:
    """What the forward pass of one example keeps for the backward pass, before XLA fuses any of it away."""
    many = 2**16  # beside so many examples, the weights do not count
    program = replace(program, schedule=replace(program.schedule, batch_size=many, passes=1, remat=remat))

    def backward(state: Any, batch: Any) -> Any:
        rest = state.buffers, batch, program.hyperparameters, jax.random.key(0)
        return jax.vjp(lambda params: program.task.loss(params, *rest)[0], state.params)[1]

    return _bytes(jax.eval_shape(backward, program.jitted.shapes, program.batch_shapes)) / many


def _flops(program: TrainingStep) -> float:
    """Of one example, forward and backward. A loop's body counts once, but an LSTM is limited by latency."""
    many = 1024
    alone = replace(program, mesh=pod(1), schedule=replace(program.schedule, batch_size=many, passes=1))
    return alone.trace().lower(lowering_platforms=("cpu",)).cost_analysis()["flops"] / many


@dataclass(frozen=True)
class Rows:
    memory: list[str]
    traffic: list[str]
    decoding: list[str]


def rows(program: TrainingStep, frames: int) -> Rows:
    weights, flops = _bytes(program.jitted.shapes.params), _flops(program)
    kept, state = _kept_bytes(program, remat=False), _state_bytes(program)
    sharded, least = _state_bytes(replace(program, mesh=pod(FSDP, FSDP))), _kept_bytes(program, remat=True)
    table = Rows(
        [f"{state / 1e6:,.0f} ({sharded / 1e6:,.0f})", f"{kept / 1e6:,.0f} ({least / 1e6:,.0f})"],
        [f"{weights / 4e6:.1f}"],
        [f"{flops / 1e9:,.0f}", str(frames)] if frames else ["", ""],
    )
    for devices in DEVICES:
        spread = replace(program, mesh=pod(devices))
        clips = spread.batch_size // devices
        sent = 2 * (devices - 1) / devices * weights * spread.passes
        seconds = max(clips * flops / FLOPS, sent / BANDWIDTH, SHORTEST_STEP)
        rate = DEVICES_PER_HOST * clips / seconds
        table.memory.append(f"{(state + spread.device_batch * kept) / 1e6:,.0f} at {spread.device_batch}")
        table.traffic.append(f"{sent / 1e6:,.0f}, batch {spread.batch_size}")
        table.decoding.append(f"{rate:,.0f}" + (f" ({rate * frames:,.0f})" if frames else ""))
    return table


def print_compiled_memory(stream: str) -> None:
    for remat in ("false", "true"):
        settings = load_settings(f"isogd:streams={stream}", {f"streams.{stream}.train.remat": remat})
        program = settings.program(stream, CLASSES, make_mesh())
        memory: Any = program.trace().lower().compile().memory_analysis()
        megabytes = memory.temp_size_in_bytes / 1e6
        print(
            f"{stream}, {program.device_batch} clips at a time, remat={remat}: {megabytes:,.0f} MB",
            flush=True,
        )


def print_tables() -> None:
    with as_on_tpu():
        alike: dict[Any, tuple[list[str], TrainingStep, int]] = {}
        for name, program, frames in full_size_programs(pod(DEVICES[0])):
            key = program.task, program.example, program.batch_size
            alike.setdefault(key, ([], program, frames))[0].append(name)
        tables = {", ".join(names): rows(program, frames) for names, program, frames in alike.values()}
    headings = {
        "memory": [f"State (`fsdp={FSDP}`)", "A clip (`remat`)"],
        "traffic": ["Million weights"],
        "decoding": ["GFLOP a clip", "Frames a clip"],
    }
    for table, first in headings.items():
        columns = ["Stream", *first, *(f"{devices} devices" for devices in DEVICES)]
        print(f"\n{table}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        for name, found in tables.items():
            print(f"| {name} | {' | '.join(getattr(found, table))} |")


if __name__ == "__main__":
    for stream in sys.argv[1:]:
        print_compiled_memory(stream)
    if not sys.argv[1:]:
        print_tables()
