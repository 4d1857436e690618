"""Trains each `size=full` extractor network for a few steps on one random batch, through the real step.

It needs only JAX, Flax, Optax, einops and NumPy, and measures no accuracy. The loss must fall.

python -m benchmarks.extractor_steps [--batch-size N] [--steps N] [MODEL ...]
"""

import argparse
import statistics
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gesture_jax.models.hourglass import Hourglass
from gesture_jax.models.pose3d import Pose3D
from gesture_jax.models.refinenet import RefineNet
from gesture_jax.training.extractor_losses import HeatMaps, Lifting, Segmentation
from gesture_jax.training.program import TrainingStep
from gesture_jax.training.schedule import Schedule
from gesture_jax.training.sharding import make_mesh, spread

NETWORKS = {
    "refinenet": (RefineNet, Segmentation()),
    "hourglass": (Hourglass, HeatMaps()),
    "pose3d": (Pose3D, Lifting(5.0)),
}


def random_batch(model: str, size: int) -> dict[str, Any]:
    """Of the shapes that `size=full` trains on."""
    rng = np.random.default_rng(0)
    if model == "pose3d":
        pose = rng.standard_normal((size, 4, 5, 17, 3), np.float32) / 3
        return {"input": pose[..., :2] / 3, "pose": pose}
    side = 384 if model == "refinenet" else 256
    pictures = rng.integers(256, size=(size, side, side, 3), dtype=np.uint8)
    if model == "refinenet":
        return {"input": pictures, "parts": pictures[..., 0] // 100}
    joints = side * rng.random((size, 17, 2), np.float32)
    return {"input": pictures, "joints": joints, "known": np.ones((size, 17), bool)}


def train(model: str, batch_size: int, steps: int) -> None:
    (network, objective), mesh = NETWORKS[model], make_mesh()
    batch = random_batch(model, batch_size * mesh.size)
    inputs, cpu = batch["input"], jax.default_backend() == "cpu"
    program = TrainingStep(
        model=network(dtype=jnp.float32 if cpu else jnp.bfloat16),
        objective=objective,  # type: ignore[arg-type]
        example=jax.ShapeDtypeStruct(inputs.shape[1:], inputs.dtype),
        schedule=Schedule(
            optimizer="adam",
            decay="step",
            learning_rate=2e-5,
            batch_size=len(inputs),
            epochs=1,
            clip_norm=1.0,
        ),
        mesh=mesh,
    )
    state, batch = program.init(), spread(batch, mesh, len(inputs))
    losses, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        state, metrics = program(state, batch)
        losses.append(float(metrics["loss"]))
        seconds.append(time.perf_counter() - start)
    parameters = sum(leaf.size for leaf in jax.tree.leaves(state.params))
    print(
        f"{model}: {parameters:,} parameters on {jax.devices()[0].device_kind}, batch {len(inputs)},",
        f"loss {losses[0]:.4f} to {losses[-1]:.4f} in {steps} steps; the first took {seconds[0]:.0f} s",
        f"and the others {1000 * statistics.median(seconds[1:]):.1f} ms",
        flush=True,
    )
    if not losses[-1] < losses[0]:
        raise SystemExit(f"{model}'s loss did not fall")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(NETWORKS), metavar="MODEL")
    parser.add_argument("--batch-size", type=int, default=1, help="for each device")
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()
    for model in args.models:
        train(model, args.batch_size, max(args.steps, 2))


if __name__ == "__main__":
    main()
