"""Modalities whose frames are joints."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from jaxtyping import Bool, Float

from gesture_jax.formats import encoding
from gesture_jax.formats.encoding import Codec
from gesture_jax.formats.video import Video
from gesture_jax.transforms import joints, temporal
from gesture_jax.transforms.layout import Layout
from gesture_jax.transforms.modality import OUTLINE_FRAMES, Frames, Modality, Picture

_SIDE_COLOURS = {"left": (0, 190, 255), "right": (255, 170, 0)}


def draw_skeleton(picture: Picture, points: Float[np.ndarray, "joints 2"], layout: Layout) -> None:
    """Draws each bone of which both ends are known, and each root. Short bones, such as fingers, are thin."""
    widest = max(1, round(min(picture.shape[:2]) / 100))
    known = np.isfinite(points).all(axis=-1)
    points = np.nan_to_num(points).astype(float).clip(-(2**15), 2**15)
    ends = np.rint(16 * points).astype(int).tolist()  # in sixteenths of a pixel
    for joint, (name, parent) in enumerate(zip(layout.joints, layout.parents, strict=True)):
        if known[joint] and known[parent]:
            colour = _SIDE_COLOURS.get(name.split("_")[0], (255, 255, 255))
            length = np.hypot(*(points[joint] - points[parent]))
            thickness = widest if joint == parent else int(np.clip(length / 12, 1, widest))
            cv2.line(picture, ends[joint], ends[parent], colour, thickness, cv2.LINE_AA, shift=4)


@dataclass(frozen=True)
class Keypoints(Modality):
    """Each joint has x, y and z, then its confidence if the layout has one. A joint that is not seen is NaN.

    2D joints have a z of zero, and their y points down, as in a picture.
    """

    clarity = 2

    layout: Layout

    @cached_property
    def skeleton(self) -> Layout:
        """The joints of all people, as a frame holds them."""
        return self.layout.joined()

    @property
    def codec(self) -> Codec:
        return encoding.floats(3 + self.layout.confidence)

    def empty(self, frames: np.ndarray) -> Bool[np.ndarray, " time"]:
        """The frames in which no joint is seen."""
        return np.isnan(frames[..., 0]).all(axis=1)

    def read(self, frames: Frames) -> np.ndarray:
        """From the first frame that holds anything to the last."""
        clip = frames[:]
        if not np.isnan(clip[0, 0, 0] + clip[-1, 0, 0]):
            return clip
        shown = np.flatnonzero(~self.empty(clip))
        return clip[shown[0] : shown[-1] + 1] if shown.size else clip

    def mirror(self, frames: np.ndarray) -> np.ndarray:
        return joints.mirror(frames, self.skeleton)

    def draw(self, frames: np.ndarray, height: int) -> Video:
        pictures = np.zeros((len(frames), height, height, 3), np.uint8)
        if self.empty(frames).all():
            return pictures
        front = frames[..., :2] * [1, 1 if self.layout.axes == 2 else -1]
        low, high = np.nanmin(front, axis=(0, 1)), np.nanmax(front, axis=(0, 1))
        points = ((front - (low + high) / 2) * 0.9 / max((high - low).max(), 1e-6) + 0.5) * height
        for picture, frame in zip(pictures, points, strict=True):
            draw_skeleton(picture, frame, self.skeleton)
        return pictures

    def outline(self, frames: Frames, mirror: bool) -> np.ndarray:
        clip = self.read(frames)[..., :3]
        points = clip[temporal.nearest(len(clip), 2 * OUTLINE_FRAMES)]
        points = self.mirror(points) if mirror else points
        seen = np.isfinite(points)
        centred = np.nan_to_num(points - np.nansum(points, axis=(0, 1)) / seen.sum(axis=(0, 1)).clip(1))
        pose = centred / max(np.sqrt(np.square(centred).sum() / seen.sum().clip(1)), 1e-9)
        # Movement counts for more than the pose, which also shows who performs.
        return (pose - 0.7 * pose.mean(axis=0)).ravel()

    @property
    def network_options(self) -> dict[str, Any]:
        return {"layout": self.skeleton}

    def describe(self) -> dict[str, Any]:
        return asdict(self.skeleton)
