"""The objectives of paper 2's three extractors."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from gesture_jax.models.hourglass import STRIDE, cell_centres, read_joints
from gesture_jax.models.refinenet import resize
from gesture_jax.training.step import Batch, Metrics
from gesture_jax.transforms.body import LAYOUTS


def _per_joint(other: float, **by_name: float) -> np.ndarray:
    return np.array([by_name.get(name.split("_")[-1], other) for name in LAYOUTS["h36m"].joints], np.float32)


HEAT_SIGMA = 0.75 * STRIDE  # pixels
HEAT_WEIGHTS = _per_joint(1, elbow=2, wrist=5)  # gestures are made with the arms
SMOOTHNESS_WEIGHTS = _per_joint(1, knee=2.5, ankle=2.5, elbow=4, wrist=4)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Segmentation:
    """Cross-entropy, plus one minus the soft IoU, in which a hand counts as much as the torso."""

    def __call__(self, logits: jax.Array, batch: Batch) -> Metrics:
        logs = jax.nn.log_softmax(resize(logits, batch["parts"].shape[1:]).reshape(-1, logits.shape[-1]))
        truth, said = jax.nn.one_hot(batch["parts"].ravel(), logits.shape[-1]), jnp.exp(logs)
        both = jnp.sum(truth * said, axis=0)
        iou = jnp.mean((both + 1) / (jnp.sum(truth + said, axis=0) - both + 1))
        return {"loss": 3 * -jnp.sum(truth * logs) / len(logs) + 1 - iou, "soft_iou": iou}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class HeatMaps:
    """The cross-entropy of every stack's maps with a Gaussian around each known joint."""

    def __call__(self, maps: jax.Array, batch: Batch) -> Metrics:
        joints, known = batch["joints"], batch["known"]
        squared = jnp.sum((joints[:, :, None] - cell_centres(*maps.shape[2:4])) ** 2, axis=-1)
        truth = jax.nn.softmax(-squared / (2 * HEAT_SIGMA**2))
        logs = jax.nn.log_softmax(rearrange(maps, "b s h w j -> s b j (h w)"))
        losses = -jnp.sum(truth * logs, axis=-1).mean(axis=0)
        errors = jnp.linalg.norm(read_joints(maps[:, -1])[0] - joints, axis=-1)
        return {"loss": _mean(losses, known * HEAT_WEIGHTS), "error_px": _mean(errors, known)}


def _mean(values: jax.Array, weights: jax.Array) -> jax.Array:
    return jnp.sum(values * weights) / jnp.maximum(weights.sum(), 1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Lifting:
    """Each joint's error to a `power`, plus a penalty on its movement between frames, in decimetres."""

    smoothness: float
    power: float = 2.0

    def __call__(self, pose: jax.Array, batch: Batch) -> Metrics:
        errors = jnp.sqrt(100 * jnp.sum((pose - batch["pose"]) ** 2, axis=-1) + 1e-8)
        moved = 100 * jnp.sum(jnp.diff(pose, axis=-3) ** 2, axis=-1)
        loss = jnp.mean(errors**self.power) + self.smoothness * jnp.mean(SMOOTHNESS_WEIGHTS * moved)
        return {"loss": loss, "error_mm": 100 * errors[..., 1:].mean()}
