"""The human body as the modalities describe it: part labels and joint layouts.

Joints are in metres: x to the right of the image, y up, z away from the camera.
"""

import numpy as np

from gesture_jax.runtime.registry import Registry
from gesture_jax.transforms.layout import Layout, other_side

__all__ = ["LAYOUTS", "PALETTE", "PARTS", "Layout", "other_side"]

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


def _chain(base: str, *joints: str) -> dict[str, str]:
    return dict(zip(joints, [base, *joints], strict=False))


def _limb(side: str, base: str, *joints: str) -> dict[str, str]:
    return _chain(base, *(f"{side}_{joint}" for joint in joints))


def pairs(**parents: str) -> dict[str, str]:
    """Each joint on the left, then on the right. A parent that is among them is on the same side."""
    return {
        f"{side}_{joint}": f"{side}_{parent}" if parent in parents else parent
        for joint, parent in parents.items()
        for side in ("left", "right")
    }


def hand(side: str = "", palm: str = "wrist") -> dict[str, str]:
    """The four joints of each finger from base to tip, thumb first."""
    prefix, fingers = side and f"{side}_", ("thumb", "index", "middle", "ring", "little")
    chains = (_chain(prefix + palm, *(f"{prefix}{finger}{n}" for n in range(1, 5))) for finger in fingers)
    return {joint: parent for chain in chains for joint, parent in chain.items()}


_KINECT_LIMBS = {
    **_limb("left", "thorax", "shoulder", "elbow", "wrist", "hand"),
    **_limb("right", "thorax", "shoulder", "elbow", "wrist", "hand"),
    **_limb("left", "pelvis", "hip", "knee", "ankle", "foot"),
    **_limb("right", "pelvis", "hip", "knee", "ankle", "foot"),
}

LAYOUTS = Registry[Layout](
    "layout",
    Layout.of(
        "h36m",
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
    Layout.of(
        "utd_mhad",
        head="thorax",
        thorax="spine",
        spine="pelvis",
        pelvis="pelvis",
        **_KINECT_LIMBS,
    ),
    Layout.of(
        "kinect_v1",
        pelvis="pelvis",
        spine="pelvis",
        thorax="spine",
        head="thorax",
        **_KINECT_LIMBS,
    ),
    Layout.of(
        "kinect_v2",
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
    Layout.of(
        "coco17",
        nose="nose",
        **pairs(
            eye="nose",
            ear="eye",
            shoulder="nose",
            elbow="shoulder",
            wrist="elbow",
            hip="shoulder",
            knee="hip",
            ankle="knee",
        ),
    ),
    Layout.of(
        "mediapipe33",
        nose="nose",
        **_limb("left", "nose", "eye_inner", "eye", "eye_outer"),
        **_limb("right", "nose", "eye_inner", "eye", "eye_outer"),
        left_ear="left_eye_outer",
        right_ear="right_eye_outer",
        **pairs(
            mouth="nose",
            shoulder="nose",
            elbow="shoulder",
            wrist="elbow",
            little="wrist",
            index="wrist",
            thumb="wrist",
            hip="shoulder",
            knee="hip",
            ankle="knee",
            heel="ankle",
            toe="ankle",
        ),
    ),
    Layout.of("hand21", wrist="wrist", **hand()),
    Layout.of("shrec22", wrist="wrist", palm="wrist", **hand(palm="palm") | {"thumb1": "wrist"}),
)
