"""Paper 2's three modalities of the target person, made in one pass."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import cv2
import numpy as np

from gesture_jax.formats import encoding
from gesture_jax.formats.encoding import Codec
from gesture_jax.formats.video import Video
from gesture_jax.modalities.learned.files import extractor_digest
from gesture_jax.modalities.person.target import Target, person_modalities, target_frames
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.runtime.limits import Count
from gesture_jax.transforms.body import LAYOUTS, PALETTE, PARTS, other_side
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.pixels import DEPTH_REACH_MM, Levels, Pixels, as_one_picture

EXTRACTION_SIDE = 480

Loaded = tuple[Video, Target | None]


# Tables for all 256 labels. OpenCV looks them up several times as fast as NumPy.
_OTHER_PART = np.pad(np.array(other_side(PARTS), np.uint8), (0, 256 - len(PARTS)))
_PART_COLOURS = np.pad(PALETTE, ((0, 256 - len(PARTS)), (0, 0)))[:, None]


@dataclass(frozen=True)
class PersonPixels(Pixels):
    """The target on black."""

    shows_identity = True


@dataclass(frozen=True)
class PartPixels(Pixels):
    """Labels of `PARTS`, which a network gets as colours."""

    interpolation = cv2.INTER_NEAREST_EXACT

    @property
    def codec(self) -> Codec:
        return encoding.LOSSLESS

    def mirror(self, frames: np.ndarray) -> np.ndarray:
        return as_one_picture(lambda picture: cv2.LUT(picture, _OTHER_PART), super().mirror(frames))

    def levels(self, frames: np.ndarray, depth_mm: int = DEPTH_REACH_MM) -> Levels:
        return as_one_picture(lambda picture: cv2.applyColorMap(picture, _PART_COLOURS), frames)

    def describe(self, depth_mm: int = DEPTH_REACH_MM) -> dict[str, Any]:
        return {"palette": PALETTE.tolist()}


@dataclass(frozen=True)
class Person(Producer):
    name = "person"
    needs = "video"
    modalities: ClassVar = {
        "person": PersonPixels(),
        "parts": PartPixels(),
        "pose": Keypoints(LAYOUTS["h36m"]),
    }
    revision = 3
    close_revisions: ClassVar = {
        2: "It now follows people through falls and dim light, and keeps the time in which they are lost."
    }

    size: Count = 128  # side of the square crop
    weights: str = field(default="", compare=False)  # a folder with BlazePose's files; else they are fetched
    extractor: str = field(default="", compare=False)  # a folder with trained networks that replace BlazePose
    skip: bool = field(default=True, compare=False)  # BlazePose fills in frames in which little changes

    @property
    def uses_jax(self) -> bool:
        return bool(self.extractor)

    @property
    def settings(self) -> dict[str, Any]:
        if self.extractor:
            return super().settings | {"extractor": extractor_digest(self.extractor)}
        return super().settings | ({} if self.skip else {"skip": False})

    def load(self, inputs: Inputs) -> Loaded:
        video = inputs["video"].read(EXTRACTION_SIDE)
        if self.extractor:
            return video, None
        if "target" in inputs:
            return video, inputs["target"].read()
        from gesture_jax.modalities.person.blazepose import BlazePose  # LiteRT loads only when it is used

        return video, BlazePose(self.weights, self.skip)(video)

    def extract(self, loaded: Loaded) -> tuple[Video, Target]:
        """Finds the target where `load` has left that to the accelerators."""
        video, target = loaded
        if target is None:
            from gesture_jax.modalities.learned.extractor import Learned  # the workers need no JAX

            target = Learned.load(self.extractor)(video)
        return video, target

    def compute(self, loaded: Loaded) -> dict[str, np.ndarray]:
        """`pose` has every frame. The pictures run from the target's first frame to their last."""
        video, target = self.extract(loaded)
        made = person_modalities(video, target, self.size, keep_gaps=True)
        first, last = target_frames(target)[[0, -1]]
        return made | {name: made[name][first : last + 1] for name in ("person", "parts")}
