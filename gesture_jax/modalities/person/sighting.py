"""Where a person is in a frame, and what the landmark network saw there."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

Frame = UInt8[np.ndarray, "height width 3"]
Point = Float[np.ndarray, " 2"]
Affine = Float[np.ndarray, "2 3"]
Box = Float[np.ndarray, "2 2"]  # the top left and the bottom right corner
Colours = Float[np.ndarray, " bins"]  # a histogram that sums to 1: the upper body's bins, then the lower's

CLEAR = 0.45  # the confidence above which the landmarks of the head can be trusted; the rest are faint
SURE = 0.65  # the confidence that furniture does not reach
BODY_STEP = 3  # pixels of the matte between the points of `Sighting.body`

# Among BlazePose's 33 landmarks; pairs are left, then right.
NOSE = 0
EARS, SHOULDERS, ELBOWS, WRISTS = [7, 8], [11, 12], [13, 14], [15, 16]
PINKIES, INDEXES = [17, 18], [19, 20]
HIPS, KNEES, ANKLES, TOES = [23, 24], [25, 26], [27, 28], [31, 32]


def distance(a: Point, b: Point) -> float:
    return float(np.hypot(*(a - b)))


@dataclass(frozen=True)
class Region:
    """A turned square of the frame. A person's is centred on the hips, with the head towards `up`."""

    centre: Point
    up: Point  # from the centre to the middle of the top edge

    @property
    def side(self) -> float:
        return 2 * float(np.hypot(*self.up))

    def to_frame(self, size: int) -> Affine:
        """The map from a `size` x `size` picture of the region to the frame."""
        x, y = self.up * 2 / size
        linear = np.array([[-y, -x], [x, -y]])
        return np.column_stack([linear, self.centre - linear.sum(axis=1) * size / 2])


@dataclass(frozen=True, eq=False)
class Sighting:
    """One person in one frame."""

    pixels: Float[np.ndarray, "33 2"]
    world: Float[np.ndarray, "33 3"]  # metres from the hips, axes as in body.py
    confidence: float  # that there is a head and shoulders
    colours: Colours
    region: Region  # where to look for them in a neighbouring frame
    matte: UInt8[np.ndarray, "size size"]  # above 127 on the person
    matte_to_frame: Affine
    presence: float = 0.0  # that there is a person; it stays high when they lie, but furniture can pass
    fit: float = 0.0  # how well the best-seen joints are placed, whichever they are

    @property
    def clear(self) -> bool:
        return self.confidence >= CLEAR

    @property
    def sure(self) -> bool:
        return self.confidence >= SURE

    @property
    def sharpness(self) -> float:
        """Of the pixels that may be the person, with a probability over 0.1, the share that is over 0.9."""
        return int(np.count_nonzero(self.matte > 163)) / max(int(np.count_nonzero(self.matte > 93)), 1)

    @cached_property
    def body(self) -> Float[np.ndarray, "points 2"]:
        """A grid of the frame's points that are on the person."""
        points = BODY_STEP * np.argwhere(self.matte[::BODY_STEP, ::BODY_STEP] > 127)[:, ::-1]
        return points @ self.matte_to_frame[:, :2].T + self.matte_to_frame[:, 2]

    @property
    def area(self) -> float:
        return len(self.body) * BODY_STEP**2 * abs(float(np.linalg.det(self.matte_to_frame[:, :2])))

    @property
    def box(self) -> Box:
        points = self.body if len(self.body) else self.pixels
        return np.array([points.min(axis=0), points.max(axis=0)])

    @property
    def head(self) -> Point:
        return self.pixels[EARS].mean(axis=0)

    def has_head_at(self, point: Point) -> bool:
        return distance(self.head, point) < 0.07 * self.region.side

    def mask(self, height: int, width: int, shift: Point | float = 0.0) -> Bool[np.ndarray, "height width"]:
        to_frame = self.matte_to_frame.copy()
        to_frame[:, 2] += shift
        x, y, across, down = cv2.boundingRect((self.matte > 127).view(np.uint8))
        corners = [[a, b, 1] for a in (x - 1, x + across) for b in (y - 1, y + down)] @ to_frame.T
        left, top = np.clip(corners.min(axis=0), 0, (width - 1, height - 1)).astype(int)
        right, bottom = np.clip(corners.max(axis=0) + 1, (left + 1, top + 1), (width, height)).astype(int)
        to_frame[:, 2] -= left, top  # only the part of the frame that the person covers is worth warping
        mask = np.zeros((height, width), bool)
        mask[top:bottom, left:right] = (
            cv2.warpAffine(self.matte, to_frame, (right - left, bottom - top)) > 127
        )
        return mask
