"""The hands and body in every frame of a whole clip."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass

import numpy as np
from jaxtyping import Float32

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.hands.body import is_imagined
from gesture_jax.modalities.hands.close_up import is_close_up
from gesture_jax.modalities.hands.hand import Pair
from gesture_jax.modalities.hands.networks import Networks
from gesture_jax.modalities.hands.sides import with_sides
from gesture_jax.modalities.hands.tracker import HandTracker
from gesture_jax.modalities.hands.trail import Scene, Trail
from gesture_jax.modalities.person.blazepose import BlazePose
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
    frames = video[::stride]
    track: Sightings = {}
    if not is_close_up(frames, weights):
        with suppress(ClipError):
            track = BlazePose(weights).track(frames)
    bodies = [track.get(frame) for frame in range(len(frames))]
    pairs = track_hands(frames, bodies, weights)
    if not track and not any(map(any, pairs)):
        raise ClipError(NOTHING)
    if sum(is_imagined(body, pairs[frame]) for frame, body in track.items()) > IMAGINED * len(track):
        bodies = [None] * len(frames)
        pairs = with_sides(pairs, bodies)
    return Landmarks(*(_filled(part, stride, len(video)) for part in astuple(to_landmarks(pairs, bodies))))


def track_hands(video: Video, bodies: Sequence[Sighting | None], weights: str = "") -> list[Pair]:
    """Each frame's hands: followed forwards as in live use, then backwards, and then given their sides."""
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


def _filled(rows: np.ndarray, stride: int, length: int) -> np.ndarray:
    """Fills the frames between those looked at: in a straight line, or beside a gap from the nearer."""
    before, steps = np.divmod(np.arange(length), stride)
    first, last = rows[before], rows[np.minimum(before + 1, len(rows) - 1)]
    share = (steps / stride).astype(np.float32).reshape(-1, *[1] * (rows.ndim - 1))
    between = first + share * (last - first)
    return np.where(np.isnan(between), np.where(share <= 0.5, first, last), between)
