"""What an extractor says about a clip's target person, and the three modalities made from it."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from jaxtyping import Bool, Float, Float32, Int, UInt8
from scipy.ndimage import gaussian_filter1d

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.person.exposure import Exposure
from gesture_jax.transforms.body import LAYOUTS

NOBODY = "no person was found in the clip"
MARGIN = 1.06  # the crop's side, over the extent of all that the target does
SLACK = 0.5  # how far the target may travel before the crop pans, in body sizes
PAN_SIGMA = 4.0  # frames


@dataclass
class Target:
    """One person through a clip. Frames that are not `found` hold no meaningful values."""

    parts: UInt8[np.ndarray, "time height width"]  # labels of body.PARTS
    pose: Float32[np.ndarray, "time 17 3"]  # Human3.6M joints in metres from the pelvis, axes as in body.py
    pixels: Float32[np.ndarray, "time 17 2"]  # the same joints in the picture, as x and y
    found: Bool[np.ndarray, " time"]


class Extractor(Protocol):
    def __call__(self, video: Video) -> Target:
        """Finds the clip's target person, or raises ClipError if there is nobody."""


def target_frames(target: Target) -> Int[np.ndarray, " shown"]:
    """The frames that show the target."""
    return np.flatnonzero(target.found & target.parts.any(axis=(1, 2)))


def person_modalities(
    video: Video, target: Target, size: int, *, keep_gaps: bool = False
) -> dict[str, np.ndarray]:
    """`person` and `parts` in a steady `size` x `size` crop, and `pose`.

    Frames without the target are left out. With `keep_gaps` they stay, black and with a `pose` of NaN.
    """
    frames = target_frames(target)
    if not frames.size:
        raise ClipError(NOBODY)
    boxes = np.array([cv2.boundingRect(target.parts[frame]) for frame in frames])
    corners, side = _steady_crop(boxes, target.pixels[frames, LAYOUTS["h36m"].joints.index("thorax")])
    person, parts = (
        np.zeros((len(video), size, size, 3), np.uint8),
        np.zeros((len(video), size, size), np.uint8),
    )
    pose, expose = np.full(target.pose.shape, np.nan, np.float32), Exposure()
    for frame, corner in zip(frames, corners, strict=True):
        labels = _cut(target.parts[frame], corner, side)
        image = cv2.copyTo(_cut(expose(video[frame]), corner, side), labels)
        person[frame] = _resized(image, size)
        parts[frame] = cv2.resize(labels, (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
    pose[frames] = target.pose[frames]
    kept = slice(None) if keep_gaps else frames
    return {"person": person[kept], "parts": parts[kept], "pose": pose[kept]}


def _resized(square: np.ndarray, size: int) -> np.ndarray:
    """Interpolates by less than two, and then halves. That is as smooth as averaging areas, and faster."""
    halvings = max(len(square) // size, 1).bit_length() - 1
    for side in (size << shift for shift in range(halvings, -1, -1)):
        square = cv2.resize(square, (side, side))
    return square


def _steady_crop(
    boxes: Int[np.ndarray, "time 4"], chest: Float[np.ndarray, "time 2"]
) -> tuple[Int[np.ndarray, "time 2"], int]:
    """The top left corners and the one side of squares that hold the boxes (x, y, width, height).

    The square stands still, so that a moving arm does not shake it, unless the chest travels
    further than the slack; then it pans by the excess.
    """
    path = gaussian_filter1d(chest.astype(float), PAN_SIGMA, axis=0, mode="nearest")
    slack = SLACK * np.median(boxes[:, 2:].max(axis=1))
    pan = path * (1 - slack / np.maximum(np.ptp(path, axis=0), slack))
    low = (boxes[:, :2] - pan).min(axis=0)
    high = (boxes[:, :2] + boxes[:, 2:] - pan).max(axis=0)
    side = int(np.ceil(MARGIN * (high - low).max()))
    return np.rint(pan + (low + high - side) / 2).astype(int), side


def _cut(image: np.ndarray, corner: Int[np.ndarray, " 2"], side: int) -> np.ndarray:
    """A square of the image, black where it lies outside."""
    x, y = corner
    inside = image[max(y, 0) : y + side, max(x, 0) : x + side]
    square = np.zeros((side, side, *image.shape[2:]), image.dtype)
    square[max(-y, 0) :, max(-x, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return square
