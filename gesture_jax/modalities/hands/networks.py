"""MediaPipe's three hand networks under LiteRT, decoded as its graphs do."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from gesture_jax.modalities.hands.hand import WRIST, Hand, region_around
from gesture_jax.modalities.litert import Network, anchors, crop, mapped
from gesture_jax.modalities.person.sighting import Frame, Region, distance
from gesture_jax.modalities.person.weights import (
    HAND_CROPPER,
    HAND_LANDMARKER,
    HANDS,
    PALM_DETECTOR,
    fetch_weights,
)


class PalmDetector(Network):
    """Proposes the regions of hands in one tile of a frame, the likeliest first."""

    SIZE = 192
    ANCHORS = np.concatenate([anchors(SIZE, 8, 2), anchors(SIZE, 16, 6)])
    MIN_SCORE = 0.4
    PADDING = 2.6  # a hand's region, over the palm's box

    def __call__(self, frame: Frame, tile: Region) -> list[Region]:
        to_frame = tile.to_frame(self.SIZE)
        boxes, logits = self.run(crop(frame, to_frame, self.SIZE, cv2.BORDER_CONSTANT) / np.float32(255))
        scores = expit(logits[:, 0])
        likely = scores > self.MIN_SCORE
        scores, boxes = scores[likely], boxes[likely].reshape(-1, 9, 2)
        widths = np.abs(boxes[:, 1]).max(axis=1)
        points = boxes[:, [0, 2, 4]] + self.ANCHORS[likely, None]  # palm, wrist, middle finger's knuckle
        regions = []
        while scores.any():  # average the proposals that share the best one's palm
            best = scores.argmax()
            same_palm = np.linalg.norm(points[:, 0] - points[best, 0], axis=1) <= widths[best] / 2
            palm, wrist, knuckle = mapped(np.average(points, axis=0, weights=scores * same_palm), to_frame)
            width = np.average(widths, weights=scores * same_palm) * tile.side / self.SIZE
            regions.append(region_around(palm, knuckle - wrist, width, self.PADDING, shift=0.5))
            scores = scores * ~same_palm
        return regions


class Cropper(Network):
    """Turns a rough region around a hand into the one that the landmark network expects."""

    SIZE = 256

    def __call__(self, frame: Frame, rough: Region) -> Region:
        to_frame = rough.to_frame(self.SIZE)
        (points,) = self.run(crop(frame, to_frame, self.SIZE, cv2.BORDER_REPLICATE) / np.float32(255))
        centre, bottom = mapped(points.reshape(2, 2), to_frame)
        return region_around(centre, centre - bottom, 2 * distance(centre, bottom))


class Landmarker(Network):
    """Describes the hand in a region of a frame."""

    SIZE = 224
    Z_SCALE = 0.4  # of the network's z against its x and y

    def __call__(self, frame: Frame, region: Region) -> Hand:
        to_frame, scale = region.to_frame(self.SIZE), region.side / self.SIZE
        image = crop(frame, to_frame, self.SIZE, cv2.BORDER_REPLICATE)
        landmarks, presence, handedness, world = self.run(image / np.float32(255))
        landmarks, world = landmarks.reshape(21, 3), world.reshape(21, 3)
        depth = (landmarks[:, 2] - landmarks[WRIST, 2]) * scale / self.Z_SCALE
        world[:, :2] = world[:, :2] @ to_frame[:, :2].T / scale  # undo the region's turn
        pixels = np.column_stack([mapped(landmarks[:, :2], to_frame), depth])
        return Hand(pixels, world, float(presence[0]), float(handedness[0]))


class Networks(NamedTuple):
    detect: PalmDetector
    recrop: Cropper
    look: Landmarker


@cache
def load_networks(weights: str) -> Networks:
    """The process's interpreters, to be called from one thread at a time."""
    folder = fetch_weights(weights, HANDS)
    return Networks(
        PalmDetector(folder / PALM_DETECTOR),
        Cropper(folder / HAND_CROPPER),
        Landmarker(folder / HAND_LANDMARKER),
    )
