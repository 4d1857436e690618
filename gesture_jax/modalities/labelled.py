"""Whole frames with the target person's parts and 2D joints: what the image extractors train on."""

from dataclasses import dataclass, field
from typing import ClassVar

import cv2
import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.person.target import NOBODY, Target, target_frames
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.modalities.target_person import EXTRACTION_SIDE, PartPixels
from gesture_jax.runtime.limits import Count
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.pixels import Pixels
from gesture_jax.transforms.spatial import zoom


@dataclass(frozen=True)
class Labelled(Producer):
    """The labels are the dataset's own where it has them, and else the default extractor's."""

    name = "labelled"
    needs = "video"
    modalities: ClassVar = {"frames": Pixels(), "masks": PartPixels(), "joints": Keypoints(LAYOUTS["h36m"])}

    size: Count = 480  # the frames' short side, at most
    weights: str = field(default="", compare=False)  # as `Person.weights`

    def load(self, inputs: Inputs) -> tuple[Video, Target]:
        video = inputs["video"].read(max(self.size, EXTRACTION_SIDE))
        if "target" in inputs:
            return video, inputs["target"].read()
        from gesture_jax.modalities.person.blazepose import BlazePose  # LiteRT loads only when it is used

        return video, BlazePose(self.weights, skip=False)(video)  # interpolated frames would teach its errors

    def compute(self, loaded: tuple[Video, Target]) -> dict[str, np.ndarray]:
        """`joints` holds x, y, and 1 where the joint is known."""
        video, target = loaded
        if len(video) != len(target.parts):
            raise ClipError(f"it gives {len(video)} frames and {len(target.parts)} masks")
        if abs(np.log(np.divide(*video.shape[1:3]) / np.divide(*target.parts.shape[1:]))) > 0.02:
            raise ClipError("its masks differ in shape from its frames")
        shown = target_frames(target)
        if not shown.size:
            raise ClipError(NOBODY)
        frames = zoom(video[shown], None, self.size, cv2.INTER_AREA)
        size = frames.shape[2], frames.shape[1]
        masks = [cv2.resize(target.parts[t], size, interpolation=cv2.INTER_NEAREST_EXACT) for t in shown]
        pixels = (target.pixels[shown] + 0.5) * size / target.parts.shape[:0:-1] - 0.5
        known = np.isfinite(pixels).all(axis=-1, keepdims=True)
        joints = np.concatenate([np.where(known, pixels, 0), known], axis=-1)
        return {"frames": frames, "masks": np.stack(masks), "joints": joints}
