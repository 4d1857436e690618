"""Tells a close-up of a hand from a clip with a person, for whom the search is dear when there is none."""

from functools import cache

import numpy as np

from gesture_jax.formats.video import Video
from gesture_jax.modalities.hands.body import REAL, is_imagined
from gesture_jax.modalities.hands.tracker import HandTracker
from gesture_jax.modalities.person.networks import Detector, Landmarker
from gesture_jax.modalities.person.search import tiles
from gesture_jax.modalities.person.sighting import Frame, Sighting
from gesture_jax.modalities.person.weights import DETECTOR, LANDMARKER, fetch_weights

PROBES = (0.5, 0.25, 0.75, 0.05, 0.95)  # the frames to try, in shares of the clip
NEEDED = 2  # of them that must show a large hand
LARGE = 0.4  # the side of such a hand's region, over the frame's shorter side
PERSON = 0.6  # the confidence that a body needs to be worth the search


def is_close_up(video: Video, weights: str = "") -> bool:
    """Whether a few frames show a large hand, and none of them a person."""
    large, doubtful = 0, False
    for index in (np.array(PROBES) * (len(video) - 1)).astype(int):
        frame = video[index]
        body = _likeliest_body(frame, weights)
        if body and body.confidence >= REAL:
            return False
        hands = [hand for hand in HandTracker(weights)(frame, None) if hand]
        if body and not is_imagined(body, hands):
            return False
        large += any(hand.region.side > LARGE * min(frame.shape[:2]) for hand in hands)
        doubtful |= body is not None  # the other frames may show a face that was behind the hand
        if large >= NEEDED and not doubtful:
            break
    return large >= NEEDED


def _likeliest_body(frame: Frame, weights: str) -> Sighting | None:
    detect, look = _pose_networks(weights)
    (whole,) = tiles(*frame.shape[:2], zoom=1)
    detections = detect(frame, whole)
    body = look(frame, detections[0].region) if detections else None
    return body if body and body.confidence >= PERSON else None


@cache
def _pose_networks(weights: str) -> tuple[Detector, Landmarker]:
    folder = fetch_weights(weights)
    return Detector(folder / DETECTOR), Landmarker(folder / LANDMARKER)
