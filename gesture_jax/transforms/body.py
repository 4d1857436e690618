"""The human body as the modalities describe it: part labels and joint layouts.

Joints are in metres: x to the right of the image, y up, z away from the camera.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def other_side(names: Sequence[str]) -> list[int]:
    """For each name, the index of its twin on the other side of the body, or its own."""
    twin = {"left": "right", "right": "left"}
    return [names.index("_".join(twin.get(word, word) for word in name.split("_"))) for name in names]


_PART_COLOURS = {
    "background": (0, 0, 0),
    "head": (255, 255, 255),
    "torso": (110, 110, 110),
    "left_upper_arm": (0, 70, 200),
    "left_forearm": (0, 190, 255),
    "left_hand": (0, 255, 90),
    "right_upper_arm": (200, 30, 0),
    "right_forearm": (255, 170, 0),
    "right_hand": (255, 0, 220),
    "left_thigh": (0, 120, 70),
    "left_shin": (140, 130, 255),
    "right_thigh": (120, 0, 110),
    "right_shin": (200, 255, 0),
}
PARTS = tuple(_PART_COLOURS)  # a part's label is its index here
PALETTE = np.array(list(_PART_COLOURS.values()), np.uint8)


@dataclass(frozen=True)
class Layout:
    """A skeleton's joints in their stored order, each with its parent. The root is its own parent."""

    joints: tuple[str, ...]
    parents: tuple[int, ...]

    @classmethod
    def of(cls, **parents: str) -> Layout:
        joints = tuple(parents)
        return cls(joints, tuple(joints.index(parent) for parent in parents.values()))

    @property
    def root(self) -> int:
        return next(joint for joint, parent in enumerate(self.parents) if joint == parent)


def _limb(side: str, base: str, *joints: str) -> dict[str, str]:
    names = [f"{side}_{joint}" for joint in joints]
    return dict(zip(names, [base, *names], strict=False))


_KINECT_LIMBS = {
    **_limb("left", "thorax", "shoulder", "elbow", "wrist", "hand"),
    **_limb("right", "thorax", "shoulder", "elbow", "wrist", "hand"),
    **_limb("left", "pelvis", "hip", "knee", "ankle", "foot"),
    **_limb("right", "pelvis", "hip", "knee", "ankle", "foot"),
}

LAYOUTS = {
    "h36m": Layout.of(
        pelvis="pelvis",
        **_limb("right", "pelvis", "hip", "knee", "ankle"),
        **_limb("left", "pelvis", "hip", "knee", "ankle"),
        spine="pelvis",
        thorax="spine",
        nose="thorax",
        head="nose",
        **_limb("left", "thorax", "shoulder", "elbow", "wrist"),
        **_limb("right", "thorax", "shoulder", "elbow", "wrist"),
    ),
    "utd_mhad": Layout.of(
        head="thorax",
        thorax="spine",
        spine="pelvis",
        pelvis="pelvis",
        **_KINECT_LIMBS,
    ),
    "kinect_v1": Layout.of(
        pelvis="pelvis",
        spine="pelvis",
        thorax="spine",
        head="thorax",
        **_KINECT_LIMBS,
    ),
    "kinect_v2": Layout.of(
        pelvis="pelvis",
        spine="pelvis",
        neck="thorax",
        head="neck",
        **_KINECT_LIMBS,
        thorax="spine",
        left_hand_tip="left_hand",
        left_thumb="left_hand",
        right_hand_tip="right_hand",
        right_thumb="right_hand",
    ),
}
