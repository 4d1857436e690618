"""Achanta's frequency-tuned saliency: how far each pixel's colour lies from the frame's mean."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from jaxtyping import UInt8

from gesture_jax.formats.video import Video
from gesture_jax.modalities.rgb import FromVideo
from gesture_jax.transforms.pixels import GreyPixels


def frequency_tuned(frame: UInt8[np.ndarray, "height width 3"]) -> UInt8[np.ndarray, "height width"]:
    lab = cv2.cvtColor(frame.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    offset = cv2.GaussianBlur(lab, (5, 5), 0) - np.array(cv2.mean(lab)[:3], np.float32)
    distance = np.einsum("hwc,hwc->hw", offset, offset)
    # A range under one Lab unit is invisible, and is not stretched to full contrast.
    return np.rint((distance - distance.min()) * (255 / max(np.ptp(distance), 1))).astype(np.uint8)


@dataclass(frozen=True)
class Saliency(FromVideo):
    name = "saliency"
    modalities: ClassVar = {"saliency": GreyPixels()}

    def compute(self, loaded: Video) -> dict[str, np.ndarray]:
        return {"saliency": np.array([frequency_tuned(frame) for frame in loaded])}
