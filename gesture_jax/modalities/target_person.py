"""Paper 2's three modalities of the target person, made in one pass."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from gesture_jax.formats import encoding
from gesture_jax.formats.video import Video
from gesture_jax.limits import Count
from gesture_jax.modalities.person.target import Target, person_modalities
from gesture_jax.modalities.producer import Inputs, Producer

EXTRACTION_SIDE = 480


@dataclass(frozen=True)
class Person(Producer):
    needs = "video"
    codecs: ClassVar = {"person": encoding.COLOUR, "parts": encoding.LOSSLESS, "pose": encoding.POINTS}

    size: Count = 128  # side of the square crop
    weights: str = field(default="", compare=False)  # a folder with BlazePose's files; else they are fetched

    def load(self, inputs: Inputs) -> tuple[Video, Target]:
        video = inputs["video"].read(EXTRACTION_SIDE)
        if "target" in inputs:
            return video, inputs["target"].read()
        from gesture_jax.modalities.person.blazepose import BlazePose  # LiteRT loads only when it is used

        return video, BlazePose(self.weights)(video)

    def compute(self, loaded: tuple[Video, Target]) -> dict[str, np.ndarray]:
        return person_modalities(*loaded, self.size)
