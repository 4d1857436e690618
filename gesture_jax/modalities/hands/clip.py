"""The hands and body in every frame of a whole clip."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float32

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.hands.hand import Pair
from gesture_jax.modalities.hands.networks import Networks
from gesture_jax.modalities.hands.sides import with_sides
from gesture_jax.modalities.hands.tracker import HandTracker
from gesture_jax.modalities.hands.trail import Scene, Trail
from gesture_jax.modalities.person.blazepose import BlazePose
from gesture_jax.modalities.person.sighting import Sighting
from gesture_jax.modalities.person.tracking import Sightings

NOTHING = "neither a person nor a hand was found in the clip"


@dataclass(frozen=True)
class Landmarks:
    """NaN marks what is not seen. Hands are the performer's left, then right."""

    hands: Float32[np.ndarray, "time 2 21 3"]  # as Hand.pixels
    world: Float32[np.ndarray, "time 2 21 3"]  # as Hand.world
    body: Float32[np.ndarray, "time 33 2"]  # BlazePose's landmarks, in pixels


def find_landmarks(video: Video, weights: str = "") -> Landmarks:
    track: Sightings = {}
    with suppress(ClipError):
        track = BlazePose(weights).track(video)
    bodies = [track.get(frame) for frame in range(len(video))]
    pairs = track_hands(video, bodies, weights)
    if not track and not any(map(any, pairs)):
        raise ClipError(NOTHING)
    return to_landmarks(pairs, bodies)


def track_hands(video: Video, bodies: Sequence[Sighting | None], weights: str = "") -> list[Pair]:
    tracker = HandTracker(weights)
    pairs = with_sides([tracker(frame, body) for frame, body in zip(video, bodies, strict=True)], bodies)
    for side in (0, 1):
        _follow_back(tracker.networks, video, bodies, pairs, side)
    return with_sides(pairs, bodies)


def _follow_back(
    networks: Networks, video: Video, bodies: Sequence[Sighting | None], pairs: list[Pair], side: int
) -> None:
    """Fills the gaps of one hand from their ends, for as long as it can be followed backwards."""
    trail = None
    for frame in reversed(range(len(video) - 1)):
        later, other = pairs[frame + 1][side], pairs[frame][1 - side]
        if later and not pairs[frame][side]:
            if not trail or trail.hand is not later:
                trail = Trail(networks, video[frame + 1], later)
            if hand := trail.step(Scene(video[frame], bodies[frame], other)):
                pairs[frame] = (other, hand) if side else (hand, other)


def to_landmarks(pairs: Sequence[Pair], bodies: Sequence[Sighting | None]) -> Landmarks:
    hands, world = np.full((2, len(pairs), 2, 21, 3), np.nan, np.float32)
    body = np.full((len(pairs), 33, 2), np.nan, np.float32)
    for frame, (pair, seen) in enumerate(zip(pairs, bodies, strict=True)):
        if seen:
            body[frame] = seen.pixels
        for side, hand in enumerate(pair):
            if hand:
                hands[frame, side], world[frame, side] = hand.pixels, hand.world
    return Landmarks(hands, world, body)
