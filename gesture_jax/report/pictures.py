"""Draws a clip of any modality as one picture."""

import numpy as np

from gesture_jax.transforms.modality import Frames, Modality, Picture
from gesture_jax.transforms.temporal import nearest


def film_strip(frames: Frames, content: Modality, count: int, height: int) -> Picture:
    return np.hstack(list(content.draw(frames[nearest(len(frames), count)], height)))
