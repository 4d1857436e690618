"""Normalisation, augmentation and mirroring of 3D joints, for a batch of clips at once."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from jaxtyping import Float

from gesture_jax.transforms.body import Layout, other_side

Joints = Float[np.ndarray, "time joints 3"]
Tracks = Float[np.ndarray, "clips time joints 3"]
Noise = Float[np.ndarray, "clips _"]  # uniform in -1..1; zeros change nothing


def _per_joint(
    vectors: Float[np.ndarray, "clips 3"], tracks: Tracks
) -> Float[np.ndarray, "clips 1 joints 3"]:
    """NumPy broadcasts a whole pose over time much faster than three numbers over every joint."""
    return vectors.astype(np.float32)[:, None, None].repeat(tracks.shape[2], axis=2)


def interpolate(clips: Sequence[Joints], positions: Float[np.ndarray, "clips time"]) -> Tracks:
    joined = np.concatenate(clips, dtype=np.float32)
    starts = np.cumsum([0, *map(len, clips[:-1])])[:, None]
    before, after = (joined.take(starts + whole(positions).astype(int), 0) for whole in (np.floor, np.ceil))
    return before + (after - before) * (positions % 1).astype(np.float32)[..., None, None]


def normalise(tracks: Tracks, layout: Layout) -> Tracks:
    """Puts the root's starting place at the origin and makes the mean bone one unit long."""
    squares = np.square(tracks - tracks.take(layout.parents, axis=2))
    bone = np.sqrt(squares[..., 0] + squares[..., 1] + squares[..., 2]).mean(axis=(1, 2))
    return (tracks - _per_joint(tracks[:, 0, layout.root], tracks)) / bone.clip(1e-6)[:, None, None, None]


@cache
def _twins(layout: Layout) -> list[int]:
    return other_side(layout.joints)


def mirror(joints: Float[np.ndarray, "*any joints xyz"], layout: Layout) -> np.ndarray:
    """2D or 3D joints, seen in a mirror at x = 0."""
    twins = joints.take(_twins(layout), axis=-2)
    twins[..., 0] *= -1
    return twins


def restyle(
    tracks: Tracks, centring: float, reach: float, noise: Noise, offsets: Float[np.ndarray, "clips joints 3"]
) -> Tracks:
    """Another performer: movements larger or smaller by about `reach`, around a pose moved by `offsets`.

    `centring` of the mean pose is taken away. It takes four noise.
    """
    pose = tracks.mean(axis=1, keepdims=True)
    gain = (1 + reach * noise[:, :3]) * np.exp(reach * noise[:, 3:])
    return (tracks - pose) * _per_joint(gain, tracks) + ((1 - centring) * pose + offsets[:, None])


def perturb(tracks: Tracks, degrees: float, stretch: float, noise: Noise) -> Tracks:
    """Another viewpoint and build: turned by up to `degrees`, tilted by a third of it, and stretched.

    It takes six noise.
    """
    turns = np.radians(degrees) * noise[:, :3] * [1 / 3, 1, 1 / 3]
    maps = np.array([cv2.Rodrigues(turn)[0] for turn in turns]) * (1 + stretch * noise[:, None, 3:])
    return (tracks.reshape(len(tracks), -1, 3) @ maps.astype(np.float32)).reshape(tracks.shape)
