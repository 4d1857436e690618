"""The whole picture, as X-CLIP describes it."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from gesture_jax.formats.video import Video
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.transforms import temporal
from gesture_jax.transforms.modality import Features

FRAMES, SIDE, WIDTH = 8, 224, 512  # as X-CLIP was trained


@dataclass(frozen=True)
class Scene(Producer):
    """Each frame has the clip's features and then its mirror image's.

    Neither follows from the other, and with one alone a swipe to the left would be its own mirror image.
    """

    name = "scene"
    needs = "video"
    uses_jax = True
    modalities: ClassVar = {"scene": Features(2 * WIDTH, (*range(WIDTH, 2 * WIDTH), *range(WIDTH)))}

    def load(self, inputs: Inputs) -> Video:
        """Frames are squeezed into a square, since a crop could cut off the performer."""
        video = inputs["video"].read(SIDE)
        chosen = video[temporal.nearest(len(video), FRAMES)]
        return np.array([cv2.resize(frame, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for frame in chosen])

    def compute(self, loaded: Video) -> dict[str, np.ndarray]:
        from gesture_jax.modalities.appearance.frozen import encode  # the worker processes do without JAX
        from gesture_jax.models.pretrained.encoders import XCLIP

        plain, mirrored = encode(XCLIP, np.stack([loaded, loaded[:, :, ::-1]]), batch=1)
        return {"scene": np.hstack([plain, mirrored])}
