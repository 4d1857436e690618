"""Tells what has moved between frames. The networks can take furniture for a person, but it stays put."""

import math

import cv2
import numpy as np
from jaxtyping import Bool, Float, Float32

from gesture_jax.formats.video import Video
from gesture_jax.modalities.person.sighting import Box, Frame

CELLS = 128  # along a thumbnail's longer side
CHANGED = 16  # levels; a cell in which a channel differs by more has changed
MEMORY = 0.95  # of the background, per frame that it is shown
SHADE = 0.15  # the share by which shadows and the camera's own exposure may change the background
LEAST = 12  # cells; less change is noise

Cells = Bool[np.ndarray, "rows columns"]


class Thumbnail:
    """A frame averaged over coarse cells, which hides the sensor's noise."""

    def __init__(self, frame: Frame) -> None:
        self.scale = CELLS / max(frame.shape[:2])
        self._size = np.ceil(np.array(frame.shape[1::-1]) * self.scale).astype(int)
        halfway = cv2.resize(frame, (3 * self._size).tolist())  # averaging is fast only for whole factors
        self.levels = cv2.resize(halfway, self._size.tolist(), interpolation=cv2.INTER_AREA).astype(
            np.float32
        )

    def changed(self, levels: Float32[np.ndarray, "rows columns 3"], slack: float = 0) -> Cells:
        """The cells that differ from `levels` by more than a change of exposure explains.

        `slack` is the share of its brightness by which a cell may differ besides.
        """
        if levels.shape != self.levels.shape:
            return np.ones(self.levels.shape[:2], bool)
        ratios = np.sort(((self.levels[::4, ::4] + 8) / (levels[::4, ::4] + 8)).reshape(-1, 3), axis=0)
        half = len(ratios) // 2  # the half that agrees best, since a large person would shift the median
        starts = (ratios[half:] / ratios[: len(ratios) - half]).argmin(axis=0)
        expected = ratios[starts + half // 2, range(3)] * (levels + 8) - 8
        return np.asarray((np.abs(self.levels - expected) > CHANGED + slack * expected).any(axis=2))

    def window(self, box: Box) -> tuple[slice, slice]:
        """The rows and columns that a box of the frame covers; at least one of each."""
        left, top = np.clip(box[0] * self.scale, 0, self._size - 1).astype(int)
        right, bottom = np.maximum(box[1] * self.scale, (left + 1, top + 1)).astype(int)
        return slice(top, bottom), slice(left, right)

    def under(self, points: Float[np.ndarray, "n 2"]) -> Cells:
        """The cells that points of the frame cover."""
        cells = np.floor(points * self.scale).astype(int)
        columns, rows = cells[((cells >= 0) & (cells < self._size)).all(axis=1)].T
        covered = np.zeros(self.levels.shape[:2], np.uint8)
        covered[rows, columns] = 1
        return cv2.morphologyEx(covered, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)) > 0


class Background:
    """What the scene usually looks like, and what is in front of it in the latest frame."""

    def __init__(self) -> None:
        self._latest = self._before = Thumbnail(np.zeros((1, 1, 3), np.uint8))
        self._levels = np.zeros((0, 0, 3), np.float32)

    def preview(self, video: Video) -> None:
        """Starts from a clip's median, so that someone who is there from the first frame stands out too."""
        thumbnails = [Thumbnail(frame) for frame in video[:: math.ceil(len(video) / 9)]]
        self._latest, self._levels = thumbnails[0], np.median([each.levels for each in thumbnails], axis=0)

    def update(self, frame: Frame) -> None:
        self._before, self._latest = self._latest, Thumbnail(frame)
        if self._levels.shape != self._latest.levels.shape:  # the first frame, or the camera was turned
            self._before, self._levels = self._latest, self._latest.levels
        self._levels = MEMORY * self._levels + (1 - MEMORY) * self._before.levels

    def overlap(self, points: Float[np.ndarray, "n 2"]) -> tuple[float, float]:
        """The share of the points that are foreground, and the share of the foreground that they cover."""
        covered, foreground = self._latest.under(points), self._foreground()
        both = (covered & foreground).sum()
        return float(both / max(covered.sum(), 1)), float(both / max(foreground.sum(), 1))

    def _foreground(self) -> Cells:
        changed = self._latest.changed(self._levels, SHADE).view(np.uint8)
        return cv2.morphologyEx(changed, cv2.MORPH_OPEN, np.ones((2, 2))) > 0

    def moving_box(self) -> Box | None:
        """The box around the piece of foreground that has changed most since the frame before."""
        foreground = cv2.dilate(self._foreground().view(np.uint8), np.ones((3, 3)))
        count, pieces, stats, _ = cv2.connectedComponentsWithStats(foreground)
        changes = np.bincount(pieces[self._latest.changed(self._before.levels)], minlength=count)[1:]
        if changes.max(initial=0) < LEAST:
            return None
        x, y, width, height, _ = stats[1 + changes.argmax()]
        return np.array([[x, y], [x + width, y + height]]) / self._latest.scale
