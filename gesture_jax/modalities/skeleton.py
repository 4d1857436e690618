"""A depth sensor's own joints, with the gaps in its tracking filled."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats import encoding
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.joints import Joints


def fill_gaps(joints: Joints) -> Joints:
    """Interpolates each joint over the frames in which it is not finite, or all zero as Kinect has it."""
    tracked = np.isfinite(joints).all(axis=-1) & joints.any(axis=-1)
    if not tracked.any():
        raise ClipError("its skeleton has no body in any frame")
    if not tracked.any(axis=0).all():
        raise ClipError("its skeleton has a joint that is not tracked in any frame")
    times = np.arange(len(joints))
    filled = np.empty(joints.shape, np.float32)
    for joint, axis in np.ndindex(joints.shape[1:]):
        seen = tracked[:, joint]
        filled[:, joint, axis] = np.interp(times, times[seen], joints[seen, joint, axis])
    return filled


@dataclass(frozen=True)
class Skeleton(Producer):
    needs = "skeleton"
    codecs: ClassVar = {"skeleton": encoding.POINTS}

    layout: str = "h36m"

    def __post_init__(self) -> None:
        if self.layout not in LAYOUTS:
            raise ValueError(f"unknown layout {self.layout!r}; choose from {', '.join(LAYOUTS)}")

    def load(self, inputs: Inputs) -> Joints:
        joints = inputs["skeleton"].read()
        expected = (len(LAYOUTS[self.layout].joints), 3)
        if joints.shape[1:] != expected:
            choices = ", ".join(f"{name} ({len(layout.joints)})" for name, layout in LAYOUTS.items())
            raise ClipError(
                f"its skeleton frames have shape {joints.shape[1:]}, not {expected}. "
                f"config.modalities.skeleton.layout names the joints: {choices}"
            )
        return joints

    def compute(self, loaded: Joints) -> dict[str, np.ndarray]:
        return {"skeleton": fill_gaps(loaded)}
