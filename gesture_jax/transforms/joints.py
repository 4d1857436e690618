"""Normalisation, augmentation and mirroring of 3D joints, for a batch of clips at once."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from jaxtyping import Bool, Float

from gesture_jax.transforms.layout import Layout

Joints = Float[np.ndarray, "time joints 3"]
JointBatch = Float[np.ndarray, "clips time joints 3"]
Noise = Float[np.ndarray, "clips _"]  # uniform in -1..1; zeros change nothing


def _per_joint(
    vectors: Float[np.ndarray, "clips 3"], tracks: JointBatch
) -> Float[np.ndarray, "clips 1 joints 3"]:
    """NumPy broadcasts a whole pose over time much faster than three numbers over every joint."""
    return vectors.astype(np.float32)[:, None, None].repeat(tracks.shape[2], axis=2)


def fill_gaps(joints: Joints) -> Joints:
    """Interpolates each joint over the frames that lack it. One that none has follows the others' mean."""
    seen = np.isfinite(joints[..., 0])
    if seen.all():
        return joints
    times, filled, known = np.arange(len(joints)), np.zeros(joints.shape, np.float32), seen.any(axis=0)
    for joint in np.flatnonzero(known):
        when = seen[:, joint]
        filled[:, joint] = np.transpose(
            [np.interp(times, times[when], axis) for axis in joints[when, joint].T]
        )
    if known.any():
        filled[:, ~known] = filled[:, known].mean(axis=1, keepdims=True)
    return filled


def bridge(joints: np.ndarray) -> np.ndarray:
    """Interpolates each joint over gaps of one or two frames, as blur or a slow tracker leaves them."""
    if not np.isnan(joints).any():
        return joints
    bridged = joints.copy()
    for before, after in ((1, 1), (1, 2), (2, 1)):
        inner, span = bridged[before:-after], before + after
        np.copyto(inner, (after * joints[:-span] + before * joints[span:]) / span, where=np.isnan(inner))
    return bridged


def interpolate(clips: Sequence[Joints], positions: Float[np.ndarray, "clips time"]) -> JointBatch:
    joined = np.concatenate(clips, dtype=np.float32)
    starts = np.cumsum([0, *map(len, clips[:-1])])[:, None]
    before, after = (joined.take(starts + whole(positions).astype(int), 0) for whole in (np.floor, np.ceil))
    return before + (after - before) * (positions % 1).astype(np.float32)[..., None, None]


def normalise(tracks: JointBatch, layout: Layout) -> JointBatch:
    """Puts the root's starting place at the origin and makes the mean bone one unit long."""
    squares = np.square(tracks - tracks.take(layout.parents, axis=2))
    bone = np.sqrt(squares[..., 0] + squares[..., 1] + squares[..., 2]).mean(axis=(1, 2))
    return (tracks - _per_joint(tracks[:, 0, layout.root], tracks)) / bone.clip(1e-6)[:, None, None, None]


def normalise_trees(
    tracks: JointBatch, seen: Bool[np.ndarray, "clips time joints"], layout: Layout
) -> tuple[JointBatch, Float[np.ndarray, "clips 1 joints 3"], Float[np.ndarray, "clips joints"]]:
    """As `normalise`, about the root's mean place, for joints that are zero where they are not `seen`.

    A tree without a twin, such as a body, sets the origin and the unit. Hands do so only without one.
    It also gives each joint's mean place, and the mean bone of its tree.
    """
    parents, roots, numbers = np.array(layout.parents), np.array(layout.roots), np.arange(len(layout.joints))
    bones, whole = tracks - tracks.take(parents, axis=2), seen & seen.take(parents, axis=2)
    lengths = (np.sqrt(np.einsum("btjc,btjc->btj", bones, bones)) * whole).sum(axis=1)
    counts, bone_counts = seen.sum(axis=1, dtype=np.float32), whole.sum(axis=1, dtype=np.float32)
    pose = tracks.sum(axis=1) / counts.clip(1)[..., None]

    central = np.array(_twins(layout))[roots] == roots
    anchors = central | ~(lengths * central).any(axis=1, keepdims=True)
    unit = ((lengths * anchors).sum(axis=1) / (bone_counts * anchors).sum(axis=1).clip(1)).clip(1e-6)
    weights = counts * anchors * np.where(roots == numbers, np.float32(1), np.float32(1e-4))
    origin = np.einsum("bjc,bj->bc", pose, weights) / weights.sum(axis=1, keepdims=True).clip(1e-6)

    same_tree = (roots[:, None] == roots).astype(np.float32)
    sizes = lengths @ same_tree / (bone_counts @ same_tree).clip(1) / unit[:, None]
    origin, unit = _per_joint(origin, tracks), unit[:, None, None, None]
    return (tracks - origin) / unit, (pose[:, None] - origin) / unit, sizes


@cache
def _twins(layout: Layout) -> list[int]:
    return layout.twins


def mirror(joints: Float[np.ndarray, "*any joints xyz"], layout: Layout) -> np.ndarray:
    """2D or 3D joints, seen in a mirror at x = 0."""
    twins = joints.take(_twins(layout), axis=-2)
    twins[..., 0] *= -1
    return twins


@cache
def _ancestors(layout: Layout) -> Float[np.ndarray, "joints joints"]:
    """For each joint, the bones between it and its root."""
    chain = np.eye(len(layout.joints), dtype=np.float32)
    for _ in layout.joints:
        chain = np.maximum(chain, chain[list(layout.parents)])
    return chain


def lengthen(
    tracks: JointBatch,
    seen: Bool[np.ndarray, "clips time joints"],
    growth: Float[np.ndarray, "clips joints"],
    layout: Layout,
) -> JointBatch:
    """Another build: each bone is longer by its share in `growth`, and carries the joints beyond it."""
    whole = seen & seen.take(layout.parents, axis=2)
    bones = (tracks - tracks.take(layout.parents, axis=2)) * (whole * growth[:, None])[..., None]
    return tracks + _ancestors(layout) @ bones


def restyle(
    tracks: JointBatch,
    centring: float,
    reach: float,
    noise: Noise,
    offsets: Float[np.ndarray, "clips joints 3"],
) -> JointBatch:
    """Another performer: movements larger or smaller by about `reach`, around a pose moved by `offsets`.

    `centring` of the mean pose is taken away. It takes four values of noise.
    """
    pose = tracks.mean(axis=1, keepdims=True)
    gain = (1 + reach * noise[:, :3]) * np.exp(reach * noise[:, 3:])
    return (tracks - pose) * _per_joint(gain, tracks) + ((1 - centring) * pose + offsets[:, None])


def perturb(tracks: JointBatch, degrees: float, stretch: float, noise: Noise, axes: int = 3) -> JointBatch:
    """Another viewpoint and build: turned by up to `degrees`, tilted by a third of it, and stretched.

    In 2D it can only be tilted. It takes six values of noise.
    """
    turns = np.radians(degrees) * noise[:, :3] * ([1 / 3, 1, 1 / 3] if axes == 3 else [0, 0, 1 / 2])
    maps = np.array([cv2.Rodrigues(turn)[0] for turn in turns]) * (1 + stretch * noise[:, None, 3:])
    return (tracks.reshape(len(tracks), -1, 3) @ maps.astype(np.float32)).reshape(tracks.shape)
