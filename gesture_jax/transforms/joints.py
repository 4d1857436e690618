"""Normalisation, augmentation and mirroring of 3D joints."""

import cv2
import numpy as np
from jaxtyping import Float

from gesture_jax.transforms.body import Layout, other_side

Joints = Float[np.ndarray, "time joints 3"]


def normalise(joints: Joints, layout: Layout) -> Joints:
    """Puts the root's starting place at the origin and makes the mean bone one unit long."""
    bones = np.linalg.norm(joints - joints[:, layout.parents], axis=-1)
    return (joints - joints[0, layout.root]) / max(bones.mean(), 1e-6)


def mirror(joints: Joints, layout: Layout) -> Joints:
    return joints[:, other_side(layout.joints)] * np.array([-1, 1, 1], np.float32)


def restyle(joints: Joints, reach: float, offset: float, rng: np.random.Generator) -> Joints:
    """Another performer: movements larger or smaller by about `reach`, around a pose moved by `offset`."""
    pose = joints.mean(axis=0)
    gain = rng.uniform(1 - reach, 1 + reach, 3) * np.exp(rng.uniform(-reach, reach))
    return pose + (joints - pose) * gain + rng.normal(0, offset, pose.shape)


def perturb(joints: Joints, degrees: float, stretch: float, rng: np.random.Generator) -> Joints:
    """Another viewpoint and build: turned by up to `degrees`, tilted by a third of it, and stretched."""
    rotation, _ = cv2.Rodrigues(np.radians(degrees) * rng.uniform(-1, 1, 3) * [1 / 3, 1, 1 / 3])
    return joints @ (rotation * rng.uniform(1 - stretch, 1 + stretch, 3)).astype(np.float32)
