"""Spares the networks the frames that show nothing new, by comparing small pictures of a region."""

from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import UInt8

from gesture_jax.modalities.hands.hand import Hand
from gesture_jax.modalities.litert import crop, mapped
from gesture_jax.modalities.person.sighting import Frame, Region

SIZE = 96  # of the pictures
CHANGED = 16  # levels; a pixel that differs by more has changed
STILL = 0.01  # the share of a region's pixels that may change while nothing in it moves
WINDOW = 11  # the side of the patch that optical flow follows around a landmark, in the picture's pixels
MAX_RESIDUAL = 0.25  # how much such a patch may change, against the contrast of the hand
MAX_BEND = 0.02  # how far a landmark may move against the others, in sides of the region


class Snapshot:
    """A region of one frame."""

    def __init__(self, frame: Frame, region: Region) -> None:
        self._to_frame = region.to_frame(SIZE)
        self._picture = self._take(frame)

    def matches(self, frame: Frame) -> bool:
        changed = cv2.absdiff(self._picture, self._take(frame)) > CHANGED
        return bool(changed.mean() <= STILL)

    def carry(self, hand: Hand, frame: Frame) -> Hand | None:
        """The snapshot's hand, moved to another frame by optical flow. None if its shape or looks changed."""
        before = mapped(hand.points, cv2.invertAffineTransform(self._to_frame)).astype(np.float32)
        after, found, residuals = cv2.calcOpticalFlowPyrLK(
            self._picture, self._take(frame), before, before.copy(), winSize=(WINDOW, WINDOW), maxLevel=2
        )
        steps = after - before
        bend = np.linalg.norm(steps - steps.mean(axis=0), axis=1).max()
        if not found.all() or bend > MAX_BEND * SIZE or residuals.max() > MAX_RESIDUAL * self._picture.std():
            return None
        return replace(hand, pixels=np.column_stack([mapped(after, self._to_frame), hand.pixels[:, 2]]))

    def _take(self, frame: Frame) -> UInt8[np.ndarray, "size size"]:
        return cv2.cvtColor(crop(frame, self._to_frame, SIZE, cv2.BORDER_REPLICATE), cv2.COLOR_RGB2GRAY)
