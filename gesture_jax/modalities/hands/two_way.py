"""Follows the hands through a whole clip, both ways in time."""

from collections.abc import Sequence

from gesture_jax.formats.video import Video
from gesture_jax.modalities.hands.hand import Pair
from gesture_jax.modalities.hands.networks import Networks
from gesture_jax.modalities.hands.sides import with_sides
from gesture_jax.modalities.hands.tracker import HandTracker
from gesture_jax.modalities.hands.trail import Scene, Trail
from gesture_jax.modalities.person.sighting import Sighting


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
