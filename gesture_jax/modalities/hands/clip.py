"""The hands and body in every frame of a whole clip."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass

import numpy as np
from jaxtyping import Float32

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.hands.body import is_imagined
from gesture_jax.modalities.hands.close_up import close_up_hands
from gesture_jax.modalities.hands.hand import Pair
from gesture_jax.modalities.hands.sides import with_sides
from gesture_jax.modalities.hands.two_way import track_hands
from gesture_jax.modalities.person.blazepose import BlazePose
from gesture_jax.modalities.person.exposure import brightened
from gesture_jax.modalities.person.sighting import Sighting
from gesture_jax.modalities.person.tracking import Sightings

RATE = 30  # about this many frames a second are looked at
IMAGINED = 0.8  # a body that may be a hand in this share of its frames is one
NOTHING = "neither a person nor a hand was found in the clip"


@dataclass(frozen=True)
class Landmarks:
    """NaN marks what is not seen. Hands are the performer's left, then right."""

    hands: Float32[np.ndarray, "time 2 21 3"]  # as Hand.pixels
    world: Float32[np.ndarray, "time 2 21 3"]  # as Hand.world
    body: Float32[np.ndarray, "time 33 2"]  # BlazePose's landmarks, in pixels


def find_landmarks(video: Video, weights: str = "", fps: float = RATE) -> Landmarks:
    """Raises ClipError if no frame shows a body or a hand."""
    stride = max(round(fps / RATE), 1)
    found = to_landmarks(*_hands_and_bodies(brightened(video[::stride]), weights))
    if np.isnan(found.hands).all() and np.isnan(found.body).all():
        raise ClipError(NOTHING)
    return Landmarks(*(_filled(rows, stride, len(video)) for rows in astuple(found)))


def _hands_and_bodies(video: Video, weights: str) -> tuple[list[Pair], Sequence[Sighting | None]]:
    nobody = [None] * len(video)
    if pairs := close_up_hands(video, weights):
        return pairs, nobody
    track: Sightings = {}
    with suppress(ClipError):
        track = BlazePose(weights).track(video)
    bodies = [track.get(frame) for frame in range(len(video))]
    pairs = track_hands(video, bodies, weights)
    if sum(is_imagined(body, pairs[frame]) for frame, body in track.items()) > IMAGINED * len(track):
        return with_sides(pairs, nobody), nobody
    return pairs, bodies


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


def _filled(rows: np.ndarray, stride: int, length: int) -> np.ndarray:
    """Fills the frames between those looked at: in a straight line, or beside a gap from the nearer."""
    before, steps = np.divmod(np.arange(length), stride)
    first, last = rows[before], rows[np.minimum(before + 1, len(rows) - 1)]
    share = (steps / stride).astype(np.float32).reshape(-1, *[1] * (rows.ndim - 1))
    between = first + share * (last - first)
    return np.where(np.isnan(between), np.where(share <= 0.5, first, last), between)
