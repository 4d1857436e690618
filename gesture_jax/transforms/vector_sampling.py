"""The way in which a vector for each frame becomes network input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gesture_jax.runtime.limits import Amount, Count, Share
from gesture_jax.transforms import temporal
from gesture_jax.transforms.modality import Features, Frames
from gesture_jax.transforms.sampler import Sampling


@dataclass(frozen=True, kw_only=True)
class Vectors(Sampling):
    """The whole clip, brought to a fixed length by dropping or repeating frames."""

    reads = Features
    light = True

    kind: Literal["vectors"] = "vectors"
    frames: Count
    time_jitter: Share = 0.0
    offset: Amount = 0.0  # noise that lasts the whole clip, in units of the spread of its values

    def shape(self, content: Features) -> tuple[int, ...]:
        return self.frames, content.width

    def draft(self, frames: Frames, content: Features, mirror: bool, rng: np.random.Generator) -> np.ndarray:
        vectors = content.read(frames, mirror)[
            temporal.nearest(len(frames), self.frames, self.time_jitter, rng)
        ]
        return vectors + self.offset * vectors.std() * rng.standard_normal(content.width, np.float32)

    def views(self, frames: Frames, content: Features, mirror: bool) -> np.ndarray:
        return content.read(frames, mirror)[None, temporal.nearest(len(frames), self.frames)]
