"""Paper 2's three modalities of the target person, made in one pass."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from gesture_jax.formats import encoding
from gesture_jax.formats.video import Video
from gesture_jax.modalities.learned.files import extractor_digest
from gesture_jax.modalities.person.target import Target, person_modalities
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.runtime.limits import Count

EXTRACTION_SIDE = 480

Loaded = tuple[Video, Target | None]


@dataclass(frozen=True)
class Person(Producer):
    needs = "video"
    codecs: ClassVar = {"person": encoding.COLOUR, "parts": encoding.LOSSLESS, "pose": encoding.POINTS}
    revision = 2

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
        return person_modalities(*self.extract(loaded), self.size)
