"""BlazePose's detector and landmark network under LiteRT, decoded as MediaPipe's graphs do."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from gesture_jax.modalities.litert import Network, anchors, crop, mapped
from gesture_jax.modalities.person.sighting import (
    ANKLES,
    EARS,
    ELBOWS,
    HIPS,
    KNEES,
    NOSE,
    SHOULDERS,
    WRISTS,
    Affine,
    Colours,
    Frame,
    Point,
    Region,
    Sighting,
)

PADDING = 1.25  # a person's region, over the circle that holds the body
COLOUR_BINS = (2, 16, 16, 12)

_JOINTS = [NOSE, *SHOULDERS, *ELBOWS, *WRISTS, *HIPS, *KNEES, *ANKLES]
_BLURS = [gaussian_filter1d(np.eye(bins, dtype=np.float32), 0.6) for bins in COLOUR_BINS[1:]]


class Detection(NamedTuple):
    score: float
    face: Point
    region: Region


class Detector(Network):
    """Proposes people in one tile of a frame."""

    SIZE = 224
    ANCHORS = np.concatenate([anchors(SIZE, 8, 2), anchors(SIZE, 16, 2), anchors(SIZE, 32, 6)])
    MIN_SCORE = 0.3  # generous, since the landmark network has the last word

    def __call__(self, frame: Frame, tile: Region) -> list[Detection]:
        to_frame = tile.to_frame(self.SIZE)
        boxes, logits = self.run(
            crop(frame, to_frame, self.SIZE, cv2.BORDER_CONSTANT) / np.float32(127.5) - 1
        )
        scores = expit(logits[:, 0])
        likely = scores > self.MIN_SCORE
        scores, boxes = scores[likely], boxes[likely].reshape(-1, 6, 2)
        face_widths = np.abs(boxes[:, 1, 0])
        points = boxes[:, [0, 2, 3]] + self.ANCHORS[likely, None]  # face, hips, top of the body's circle
        detections = []
        while scores.any():  # average the proposals that share the best one's face
            best = scores.argmax()
            same_face = np.linalg.norm(points[:, 0] - points[best, 0], axis=1) <= face_widths[best] / 2
            face, hips, top = mapped(np.average(points, axis=0, weights=scores * same_face), to_frame)
            detections.append(Detection(float(scores[best]), face, _around(hips, top)))
            scores = scores * ~same_face
        return detections


class Landmarker(Network):
    """Describes the person in a region of a frame."""

    SIZE = 256

    def __call__(self, frame: Frame, region: Region) -> Sighting:
        to_frame = region.to_frame(self.SIZE)
        image = crop(frame, to_frame, self.SIZE, cv2.BORDER_REPLICATE)
        landmarks, presence, mask_logits, heat, world = self.run(image / np.float32(255))
        points, peaks = _refined(landmarks.reshape(39, 5)[:, :2] / self.SIZE, heat)
        pixels = mapped(points * self.SIZE, to_frame)
        world = world.reshape(39, 3)[:33]
        world[:, :2] = world[:, :2] @ to_frame[:, :2].T * self.SIZE / region.side  # undo the region's turn
        matte = (16 * mask_logits[..., 0] + 128).clip(0, 255).astype(np.uint8)
        return Sighting(
            pixels=pixels[:33],
            world=world * (1, -1, 1),
            # The presence output alone is sure of furniture too; the heat maps are not.
            confidence=float(min(presence[0], peaks[[NOSE, *EARS, *SHOULDERS]].mean())),
            colours=_colours(frame, matte, to_frame),
            region=_around(*pixels[33:35]),
            matte=matte,
            matte_to_frame=to_frame,
            presence=float(presence[0]),
            fit=float(np.sort(peaks[_JOINTS])[-6:].mean()),
        )


def _around(hips: Point, top: Point) -> Region:
    up = PADDING * (top - hips)
    return Region(hips, up if up.any() else np.array([0.0, -1.0]))


def _refined(
    points: Float[np.ndarray, "n 2"], heat: Float[np.ndarray, "cells cells n"]
) -> tuple[Float[np.ndarray, "n 2"], Float[np.ndarray, " n"]]:
    """Moves each point (0..1) to the centroid of its heat in 7 x 7 cells, if the peak there is high enough.

    Also returns the peaks.
    """
    cells = len(heat)
    window = (points * cells).astype(int)[..., None] + np.arange(-3, 4)  # point, x or y, offset
    inside = (window >= 0) & (window < cells)
    inside &= inside[..., 3, None]
    columns, rows = window.clip(0, cells - 1).swapaxes(0, 1)
    weights = expit(heat[rows[:, :, None], columns[:, None], np.arange(len(points))[:, None, None]])
    weights *= inside[:, 1, :, None] & inside[:, 0, None]
    peaks = weights.max(axis=(1, 2))
    marginals = np.stack([weights.sum(axis=1), weights.sum(axis=2)], axis=1)
    centroids = (marginals * window).sum(axis=2) / np.maximum(marginals.sum(axis=2), 1e-9)
    return np.where(peaks[:, None] >= 0.5, centroids / cells, points), peaks


def _colours(frame: Frame, matte: UInt8[np.ndarray, "size size"], to_frame: Affine) -> Colours:
    """A blurred histogram of height on the body, colour ratios and brightness. Exposure changes it little."""
    points = 2 * np.argwhere(matte[::2, ::2] > 127)[:, ::-1]
    x, y = mapped(points, to_frame).astype(int).T
    inside = (x >= 0) & (x < frame.shape[1]) & (y >= 0) & (y < frame.shape[0])
    if not inside.any():
        return np.zeros(math.prod(COLOUR_BINS), np.float32)
    red, green, blue = np.log(frame[y[inside], x[inside]].T + np.float32(8))
    ratios = np.clip([red - green, blue - green], -0.99, 0.99)
    samples = np.stack([points[inside, 1], *ratios, (red + green + blue) / 3], axis=-1, dtype=np.float32)
    counts = cv2.calcHist(
        [samples[None]], [0, 1, 2, 3], None, COLOUR_BINS, [0, len(matte), -1, 1, -1, 1, 2, 5.6]
    )
    for blur in _BLURS:  # each blurs the first axis of colour, and moves it to the end
        counts = counts.reshape(len(counts), len(blur), -1).swapaxes(1, 2) @ blur
    return counts.ravel() / len(samples)
