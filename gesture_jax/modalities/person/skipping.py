"""Spares the networks the frames in which little changes, and fills those in from both sides."""

from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from gesture_jax.formats.video import Video
from gesture_jax.modalities.person.sighting import (
    ANKLES,
    ELBOWS,
    HIPS,
    INDEXES,
    KNEES,
    SHOULDERS,
    TOES,
    WRISTS,
    Frame,
    Sighting,
)

MAX_STRIDE = 5  # frames from one look to the next
MAX_CHANGED = 0.032  # of the person's region, summed over the frames of a stride
NEWCOMER = 0.01  # of that region; less change than this is not another person of any weight
CHANGED = 20  # levels; a pixel that differs by more has changed
NEW = 10  # levels; a pixel that differs by more from both sides shows something new
NOISE = 2  # levels
MARGIN = 0.1  # around the landmarks, in sides of the region
FOREARM = 0.016  # its least width, in sides of the region
LIMB = 0.1  # the width of the band in which a limb is looked for, likewise

_FOREARMS = np.transpose([ELBOWS, WRISTS, INDEXES])
_LIMBS = np.hstack([[SHOULDERS, ELBOWS, WRISTS, INDEXES], [HIPS, KNEES, ANKLES, TOES]]).T

Grey = UInt8[np.ndarray, "height width"]


class _Window:
    """The part of a frame around some sightings, at about `cells` to the side of a region."""

    def __init__(self, frame: Frame, cells: int, *people: Sighting) -> None:
        points, side = np.concatenate([one.pixels for one in people]), people[0].region.side
        limit = np.array(frame.shape[1::-1])
        low = np.clip(points.min(axis=0) - MARGIN * side, 0, limit - 1).astype(int)
        high = np.clip(points.max(axis=0) + MARGIN * side, low + 1, limit).astype(int)
        self.step = max(1, round(side / cells))
        self.size = np.maximum((high - low) // self.step, 1).tolist()
        self.origin = low + (self.step - 1) / 2
        self.to_frame = np.column_stack([self.step * np.eye(2), self.origin])
        right, bottom = low + self.step * np.array(self.size)
        self.box = slice(low[1], bottom), slice(low[0], right)

    def picture(self, frame: Frame) -> Frame:
        return cv2.resize(frame[self.box], self.size)

    def matte(self, person: Sighting) -> Grey:
        to_window = person.matte_to_frame - np.column_stack([np.zeros((2, 2)), self.origin])
        return cv2.warpAffine(person.matte, to_window / self.step, self.size)

    def lines(self, points: Float[np.ndarray, "lines points 2"], width: float) -> Grey:
        corners = list(np.rint((points - self.origin) / self.step).astype(np.int32))
        blank = np.zeros(self.size[::-1], np.uint8)
        return cv2.polylines(blank, corners, False, 255, max(1, round(width / self.step)))


def stride(video: Video, frames: range, person: Sighting) -> int:
    """How far along `frames` the next look may be. `person` was seen in the first of them."""
    window = _Window(video[0], 128, person)
    pictures = [window.picture(video[frame]) for frame in frames[: MAX_STRIDE + 1]]
    changed = np.cumsum([np.count_nonzero(_difference(*pair) > CHANGED) for pair in pairwise(pictures)])
    return max(1, int(np.count_nonzero(changed <= MAX_CHANGED * (person.region.side / window.step) ** 2)))


def nobody_came(earlier: Frame, frame: Frame, person: Sighting) -> bool:
    """Whether all that differs between two frames is around `person`, as seen in the second."""
    changed = _difference(earlier, frame) > CHANGED
    changed[_Window(frame, 128, person).box] = False
    return bool(np.count_nonzero(changed) < NEWCOMER * person.region.side**2)


def fill(video: Video, frames: range, first: Sighting, last: Sighting) -> dict[int, Sighting]:
    """The person in the inner `frames`, from their sightings in the first and the last.

    Landmarks move in a straight line. Each pixel's matte leans to the end frame that it resembles more, and
    one near a limb that resembles neither is that limb on its way. Forearms are drawn in, as they may match
    the wall.
    """
    if len(frames) < 3:
        return {}
    window = _Window(video[0], 256, first, last)
    ends = window.picture(video[frames[0]]), window.picture(video[frames[-1]])
    mattes = window.matte(first), window.matte(last)
    side, filled = first.region.side, {}
    for frame, share in zip(frames[1:-1], np.linspace(0, 1, len(frames))[1:-1].tolist(), strict=True):
        pixels, picture = first.pixels + share * (last.pixels - first.pixels), window.picture(video[frame])
        differences = [_difference(picture, end) for end in ends]
        from_first, from_last = ((cv2.blur(each, (3, 3)) + np.float32(NOISE)) ** 2 for each in differences)
        matte = cv2.blendLinear(*mattes, from_last * (1 - share), from_first * share)
        new = window.lines(pixels[_LIMBS], LIMB * side) * (np.minimum(*differences) > NEW)
        matte = np.maximum(matte, cv2.blur(new, (3, 3)) | window.lines(pixels[_FOREARMS], FOREARM * side))
        world = first.world + share * (last.world - first.world)
        filled[frame] = replace(
            first, pixels=pixels, world=world, matte=matte, matte_to_frame=window.to_frame
        )
    return filled


def _difference(a: Frame, b: Frame) -> Grey:
    return cv2.cvtColor(cv2.absdiff(a, b), cv2.COLOR_RGB2GRAY)
