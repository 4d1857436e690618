"""A person: build, clothes and style, the joints as they gesture, and the capsules that flesh them out."""

import colorsys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from data_builders.synthetic_scene.gestures import Trajectory, wrist_tracks

Vector = Float[np.ndarray, "3"]
Pose = dict[str, Trajectory]  # by joint name

SIDES = {"left": 1, "right": -1}  # the figure faces the camera, so its left is the image's right


class Capsule(NamedTuple):
    """All points within `radius` of a moving segment."""

    start: Trajectory
    end: Trajectory
    radius: float
    part: str
    colour: Vector


@dataclass(frozen=True)
class Figure:
    left_handed: bool
    height: float  # 1 is about 1.75 m
    breadth: float
    girth: float
    reach: float  # shoulder to wrist, in metres
    extent: Vector  # how large, and where, this person draws a gesture
    offset: Vector
    elbow_lift: float
    skin: Vector
    hair: Vector
    shirt: Vector
    trousers: Vector
    long_sleeves: bool

    @classmethod
    def random(cls, rng: np.random.Generator, left_handed: bool) -> Figure:
        height = rng.uniform(0.9, 1.05)
        return cls(
            left_handed=left_handed,
            height=height,
            breadth=height * rng.uniform(0.92, 1.1),
            girth=height * rng.uniform(0.92, 1.18),
            reach=height * rng.uniform(0.54, 0.6),
            extent=rng.uniform(0.88, 1.1, 3),
            offset=rng.uniform(-0.06, 0.06, 3),
            elbow_lift=rng.uniform(0.2, 0.7),
            skin=np.array([255, 212, 180]) * rng.uniform(0.5, 1) ** np.array([1, 1.25, 1.45]),
            hair=random_colour(rng, hue=(0.04, 0.12), saturation=(0.4, 0.8), value=(0.1, 0.55)),
            shirt=random_colour(rng, saturation=(0.55, 0.95), value=(0.65, 1)),
            trousers=random_colour(rng, saturation=(0.2, 0.7), value=(0.2, 0.45)),
            long_sleeves=rng.random() < 0.5,
        )

    def perform(self, gesture: str, frames: int, rng: np.random.Generator) -> Pose:
        """One take of a gesture, standing at the origin with y up and facing along -z."""
        time = np.linspace(0, 1, frames)
        progress = np.interp(time, [rng.uniform(0, 0.1), rng.uniform(0.9, 1)], [0, 1])
        progress += rng.uniform(-0.08, 0.08) * np.sin(np.pi * progress)  # hurry early or late
        extent, offset = self.extent * rng.uniform(0.94, 1.06, 3), self.offset + rng.uniform(-0.04, 0.04, 3)
        wrists = wrist_tracks(gesture, self.left_handed, progress, extent, offset)
        sway = rng.uniform(0.2, 1) * np.sin(2 * np.pi * (rng.uniform(0.4, 1) * time + rng.random()))
        stance = rng.uniform(0.1, 0.17)

        upper = self._upper_body(wrists)
        pelvis = np.array([0, 0.93 * self.height, 0]) + np.outer(sway, [0.025, 0, 0])
        lean = np.exp(0.04j * sway)  # a turn in the x-y plane that keeps the head over the feet
        pose = {}
        for name, joint in upper.items():
            leaning = (joint[..., 0] + 1j * joint[..., 1]) * lean
            pose[name] = pelvis + np.stack(np.broadcast_arrays(leaning.real, leaning.imag, joint[..., 2]), -1)
        for side, sign in SIDES.items():
            hip = pose[f"{side}_hip"]
            ankle = np.broadcast_to([sign * stance, 0.07, 0], hip.shape)
            knee = _hinge(hip, ankle, 0.435 * self.height, towards=np.array([0, 0, -1]))
            pose |= {f"{side}_knee": knee, f"{side}_ankle": ankle}
        return pose

    def _upper_body(self, wrists: dict[str, Trajectory]) -> Pose:
        """The joints from the hips up, relative to the pelvis."""
        trunk = {
            "pelvis": (0, 0, 0),
            "spine": (0, 0.25, 0),
            "thorax": (0, 0.51, 0),
            "nose": (0, 0.66, -0.08),
            "head": (0, 0.77, 0),
        }
        joints = {name: self.height * np.array(place) for name, place in trunk.items()}
        for side, sign in SIDES.items():
            axes = np.array([sign, 1, -1])  # of outwards, up and forwards
            shoulder = np.array([sign * 0.185 * self.breadth, 0.47 * self.height, 0])
            arm = wrists[side] / np.maximum(1, _length(wrists[side]) / 0.98)
            wrist = shoulder + self.reach * axes * arm
            elbow = _hinge(shoulder, wrist, self.reach / 2, towards=axes * [self.elbow_lift, -0.7, -0.6])
            joints |= {
                f"{side}_hip": np.array([sign * 0.09 * self.breadth, 0, 0]),
                f"{side}_shoulder": shoulder,
                f"{side}_elbow": elbow,
                f"{side}_wrist": wrist,
            }
        return joints

    def capsules(self, pose: Pose) -> list[Capsule]:
        """The body around a pose, wherever that pose has been moved or turned."""
        pelvis, thorax = pose["pelvis"], pose["thorax"]
        left, up = _unit(pose["left_hip"] - pelvis), _unit(thorax - pelvis)
        ahead = np.cross(up, left)
        skull, girth = pose["head"] - 0.075 * up, self.girth
        dark = np.array([35, 30, 30])
        body = [
            Capsule(thorax, skull, 0.048, "head", self.skin),
            Capsule(skull - 0.04 * up, skull, 0.1, "head", self.skin),
            Capsule(skull - 0.035 * ahead, skull + 0.03 * up - 0.018 * ahead, 0.102, "head", self.hair),
            Capsule(pose["left_hip"], pose["right_hip"], 0.078 * girth, "torso", self.trousers),
            Capsule(pelvis + 0.11 * up, thorax - 0.13 * up, 0.118 * girth, "torso", self.shirt),
        ]
        for side, sign in SIDES.items():
            shoulder, elbow, wrist, hip, knee, ankle = (
                pose[f"{side}_{joint}"] for joint in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
            )
            out, fingers = sign * left, _unit(wrist - elbow)
            eye = skull + 0.04 * out - 0.01 * up + 0.088 * ahead
            waist, chest = hip + 0.08 * up - 0.035 * out, shoulder - 0.065 * up - 0.11 * out
            sleeve = self.shirt if self.long_sleeves else self.skin
            body += [
                Capsule(eye, eye, 0.015, "head", dark),
                Capsule(waist, chest, 0.105 * girth, "torso", self.shirt),
                Capsule(shoulder, elbow, 0.053 * girth, f"{side}_upper_arm", self.shirt),
                Capsule(elbow, wrist - 0.02 * fingers, 0.043 * girth, f"{side}_forearm", sleeve),
                Capsule(wrist + 0.035 * fingers, wrist + 0.08 * fingers, 0.052, f"{side}_hand", self.skin),
                Capsule(hip - 0.02 * up, knee, 0.078 * girth, f"{side}_thigh", self.trousers),
                Capsule(knee, ankle + 0.05 * up, 0.062 * girth, f"{side}_shin", self.trousers),
                Capsule(ankle, ankle + 0.13 * ahead + 0.04 * out - 0.02 * up, 0.05, f"{side}_shin", dark),
            ]
        return body


def random_colour(
    rng: np.random.Generator,
    *,
    hue: tuple[float, float] = (0, 1),
    saturation: tuple[float, float],
    value: tuple[float, float],
) -> Vector:
    """An RGB colour in 0..255 from the given ranges."""
    return 255 * np.array(colorsys.hsv_to_rgb(*(rng.uniform(*span) for span in (hue, saturation, value))))


def _hinge(root: Trajectory, tip: Trajectory, bone: float, towards: Vector) -> Trajectory:
    """The elbow or knee that lies one `bone` from both ends of its limb, bent towards a direction."""
    axis = _unit(tip - root)
    bend = _unit(towards - axis * (axis @ towards)[:, None])
    return (root + tip) / 2 + bend * np.sqrt(bone**2 - _length(tip - root) ** 2 / 4)


def _length(vectors: Trajectory) -> Float[np.ndarray, "time 1"]:
    return np.linalg.norm(vectors, axis=-1, keepdims=True)


def _unit(vectors: Trajectory) -> Trajectory:
    return vectors / _length(vectors)
