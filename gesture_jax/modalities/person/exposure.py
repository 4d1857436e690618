"""Brightens dim footage for the networks, and leaves well-lit footage as it is."""

import cv2
import numpy as np

from gesture_jax.formats.video import Video
from gesture_jax.modalities.person.sighting import Frame

PERCENTILE = 98  # of a frame's levels; a lamp or a screen is brighter still, but small
DIM = 110  # a frame whose percentile is lower is dim
BRIGHT = 200  # the level to which it is raised
MAX_GAIN = 20  # a darker frame holds little but noise
NOISY = 5  # the gain above which the sensor's noise is smoothed
TOLERANCE = 1.3  # the factor by which the light must change before the gain does


class Exposure:
    """Brightens frames that come one at a time. While the light is steady, they all get one gain."""

    def __init__(self) -> None:
        self._level, self._gain = np.inf, 1.0

    def __call__(self, frame: Frame) -> Frame:
        """The frame itself if it is well lit, and otherwise a brighter copy."""
        step = max(1, len(frame) // 48)
        level = max(float(np.percentile(frame[::step, ::step], PERCENTILE)), BRIGHT / MAX_GAIN)
        if not 1 / TOLERANCE < level / self._level < TOLERANCE:
            self._level, self._gain = level, BRIGHT / level if level < DIM else 1.0
        if self._gain == 1:
            return frame
        brighter = cv2.convertScaleAbs(frame, alpha=self._gain)
        return cv2.blur(brighter, (3, 3)) if self._gain > NOISY else brighter


def brightened(video: Video) -> Video:
    """The clip itself if it is well lit, and otherwise a brighter copy."""
    expose, result = Exposure(), video
    for index, frame in enumerate(video):
        if (exposed := expose(frame)) is not frame:
            result = video.copy() if result is video else result
            result[index] = exposed
    return result
