"""Turns a depth sensor's skeletons into what Pose_3D learns from: 3D joints, and a camera's view of them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from gesture_jax.errors import UserError
from gesture_jax.modalities.learned.stages import Points, hold_dropped, mirrored
from gesture_jax.runtime.limits import Amount, Share
from gesture_jax.transforms.body import LAYOUTS, Layout, other_side
from gesture_jax.transforms.joints import Joints

FOCAL_PX = 525  # of a Kinect's colour camera at 640 x 480; noise is given in its pixels
NEAREST, USUAL = 1.0, 3.0  # metres; a skeleton nearer than the first has no camera, and is put at the second

Windows = Float[np.ndarray, "windows time 17 3"]

_H36M = LAYOUTS["h36m"]
_ANKLES = [_H36M.joints.index(f"{side}_ankle") for side in ("left", "right")]
_TWINS = other_side(_H36M.joints)


def as_h36m(joints: Joints, layout: Layout) -> Joints:
    """Any layout's joints as Human3.6M's, in front of a camera at the origin."""
    names = layout.joints
    if lacking := sorted(set(_H36M.joints) - {"nose", *names}):
        raise UserError(
            f"Pose_3D learns from whole bodies, and the layout has no {lacking[0]}. Give skeletons of a "
            "Kinect or of Human3.6M, and name their layout with --config.skeleton.layout."
        )
    if names != _H36M.joints:
        left, right = (joints[:, names.index(f"{side}_shoulder"), 0] for side in ("left", "right"))
        # A Kinect takes people to face it, and may name their sides as in a mirror.
        sided = joints[:, other_side(names)] if np.median(left - right) < 0 else joints
        at = dict(zip(names, sided.swapaxes(0, 1), strict=True))
        at["nose"] = (at["thorax"] + at["head"]) / 2
        joints = np.stack([at[name] for name in _H36M.joints], axis=1)
    distance = joints[:, 0, 2].min()
    return joints + np.array([0, 0, USUAL - distance if distance < NEAREST else 0])


def project(joints: np.ndarray) -> Points:
    """Through a pinhole at the origin, in focal lengths."""
    return joints[..., :2] / np.maximum(joints[..., 2:], 0.1)


@dataclass(frozen=True, kw_only=True)
class Cameras:
    """How much each window of a skeleton is varied, at most."""

    degrees: Amount  # around the person; the camera tilts and rolls by a third of it
    distance: Share  # nearer or further
    build: Share = 0.1  # the length of each pair of bones, and of all of them
    other_trunk: Share = 0.2  # the share of windows whose trunk's joints move to where BlazePose has them
    noise_px: Amount = 7.0
    dropped: Share = 0.1  # the share of joints that are not found

    def vary(self, windows: Windows, rng: np.random.Generator) -> Windows:
        """Other bodies, in the coordinates of other cameras. Most stay near the sensor's own view."""
        count = len(windows)
        shift = (rng.random(count) < self.other_trunk) * rng.uniform(0.6, 1.2, count)
        windows = windows + shift[:, None, None, None] * (_TRUNK @ windows - windows)
        lengths = 1 + self.build * (rng.triangular(-1, 0, 1, (count, 17)) + rng.uniform(-1, 1, (count, 1)))
        lengths = (lengths + lengths[:, _TWINS]) / 2
        pose = _ANCESTORS @ ((windows - windows[:, :, _H36M.parents]) * lengths[:, None, :, None])
        root = windows[:, :, :1].copy()
        root[..., 1] += (windows - root - pose)[:, :, _ANKLES, 1].mean(axis=2, keepdims=True)  # on the floor
        amount = rng.random((count, 1)) ** 2
        angles = self.degrees * amount * rng.uniform(-1, 1, (count, 3)) * (1 / 3, 1, 1 / 3)
        turns = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        root = root * (1 + self.distance * amount * rng.uniform(-1, 1, (count, 1)))[:, None, None]
        varied = pose @ turns[:, None] + root
        return np.where(rng.random((count, 1, 1, 1)) < 0.5, mirrored(varied), varied)

    def observe(self, windows: Windows, rng: np.random.Generator) -> Points:
        """The joints as a pose network would find them: in half of the windows off, or not at all."""
        points, flaw = project(windows), rng.uniform(-1, 1, (len(windows), 1, 1)).clip(0)
        points += rng.standard_normal(points.shape) * flaw[..., None] * self.noise_px / FOCAL_PX
        return hold_dropped(points, rng.random(points.shape[:-1]) >= flaw * self.dropped)


def _ancestors() -> Float[np.ndarray, "17 17"]:
    """Sums bones into joints. Parents come before their children."""
    matrix = np.eye(len(_H36M.joints))
    for joint, parent in enumerate(_H36M.parents[1:], 1):
        matrix[joint] += matrix[parent]
    return matrix


def _trunk() -> Float[np.ndarray, "17 17"]:
    """From a Kinect's joints to about where an hourglass finds them that has learnt from BlazePose."""
    old = dict(zip(_H36M.joints, np.eye(len(_H36M.joints)), strict=True))
    new = dict(old)
    for side, other in (("left", "right"), ("right", "left")):  # lower, and wider apart
        hip = f"{side}_hip"
        new[hip] = 0.95 * old[hip] - 0.2 * old[f"{other}_hip"] + 0.25 * old[f"{side}_knee"]
    pelvis, thorax = ((new[f"left_{name}"] + new[f"right_{name}"]) / 2 for name in ("hip", "shoulder"))
    new |= {"pelvis": pelvis, "spine": (pelvis + thorax) / 2, "thorax": thorax}
    new |= {"nose": 0.8 * old["head"] + 0.2 * thorax, "head": 1.3 * old["head"] - 0.3 * thorax}
    return np.stack(list(new.values()))


_ANCESTORS, _TRUNK = _ancestors(), _trunk()
