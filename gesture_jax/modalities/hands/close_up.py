"""Tells a close-up of a hand from a clip with a person, for whom the search is dear when there is none."""

import numpy as np

from gesture_jax.formats.video import Video
from gesture_jax.modalities.hands.body import REAL, is_imagined
from gesture_jax.modalities.hands.hand import Pair
from gesture_jax.modalities.hands.two_way import track_hands
from gesture_jax.modalities.person.blazepose import pose_networks
from gesture_jax.modalities.person.search import tiles
from gesture_jax.modalities.person.sighting import Frame, Sighting
from gesture_jax.modalities.person.tracking import Sightings

PROBES = (0.5, 0.1, 0.9)  # the frames in which to glance for a person, in shares of the clip
PERSON = 0.6  # the confidence below which a glance shows nobody
LARGE = 0.4  # the side of a close hand's region, over the frame's shorter side
OFTEN = 0.2  # the share of a close-up's frames that show such a hand


def close_up_hands(video: Video, weights: str = "") -> list[Pair] | None:
    """The clip's hands if it often shows a large one, and a few glances show no person. Otherwise None."""
    bodies: Sightings = {}
    for frame in (np.array(PROBES) * len(video)).astype(int).tolist():
        if body := _likeliest_body(video[frame], weights):
            if body.confidence >= REAL:
                return None
            bodies[frame] = body
    pairs, least = track_hands(video, [None] * len(video), weights), LARGE * min(video.shape[1:3])
    large = np.mean([any(hand.region.side > least for hand in pair if hand) for pair in pairs])
    nobody = all(is_imagined(body, pairs[frame]) for frame, body in bodies.items())
    return pairs if nobody and large >= OFTEN else None


def _likeliest_body(frame: Frame, weights: str) -> Sighting | None:
    detect, look = pose_networks(weights)
    (whole,) = tiles(frame.shape[0], frame.shape[1], zoom=1)
    detections = detect(frame, whole)
    body = look(frame, detections[0].region) if detections else None
    return body if body and body.confidence >= PERSON else None
