"""A scene as a clip's raw inputs. Its exact labels stand in for a person extractor."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from data_builders.synthetic_scene.scene import Scene
from gesture_jax.formats.video import Video
from gesture_jax.modalities.person.target import Target
from gesture_jax.transforms.spatial import zoom


def _video(scene: Scene, short_side: int) -> Video:
    return zoom(scene.video(), None, short_side, cv2.INTER_AREA)


def _target(scene: Scene) -> Target:
    joints = scene.joints()
    return Target(scene.parts(), joints - joints[:, :1], scene.pixels(), np.ones(len(joints), bool))


READERS: dict[str, Callable[..., Any]] = {
    "video": _video,
    "depth": Scene.depth,
    "skeleton": Scene.joints,
    "target": _target,
}
