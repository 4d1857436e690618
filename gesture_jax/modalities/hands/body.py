"""What the target's body says about their hands: where they should be, and whether a hand is theirs."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from gesture_jax.modalities.hands.hand import WRIST, Hand, region_around
from gesture_jax.modalities.person.sighting import (
    INDEXES,
    PINKIES,
    SHOULDERS,
    WRISTS,
    Region,
    Sighting,
    distance,
)

NEAR = 0.6  # how far a hand may be from the body's wrist, in shoulder widths
FAR = 0.9  # and how far it must be to be surely another
ON_HAND = 0.3  # a head this near the middle of a hand's region lies on the hand, in sides of the region
REAL = 0.8  # the confidence that a hand does not reach as a head
TOO_LARGE = 1.5  # a hand's region, in shoulder widths, beyond which the body cannot judge it


def shoulder_width(body: Sighting) -> float:
    """In pixels. The head and neck stand in when the body is seen from the side."""
    shoulders = body.pixels[SHOULDERS]
    return max(distance(*shoulders), 1.4 * distance(body.head, shoulders.mean(axis=0)), 1)


def wrist_region(body: Sighting, side: int) -> Region:
    """A rough region for one of the hands."""
    wrist, index, pinky = body.pixels[[WRISTS[side], INDEXES[side], PINKIES[side]]]
    knuckle = (2 * index + pinky) / 3
    length = max(distance(wrist, knuckle), 0.15 * shoulder_width(body))
    return region_around(knuckle, knuckle - wrist, 2 * length, padding=2.7)


def wrist_distances(body: Sighting, hand: Hand) -> Float[np.ndarray, " 2"]:
    """From a hand to the body's left and right wrist, in shoulder widths."""
    return np.linalg.norm(body.pixels[WRISTS] - hand.points[WRIST], axis=1) / shoulder_width(body)


def has_one_hand_at(body: Sighting, hand: Hand) -> bool:
    """Whether one of the body's wrists is at a hand and the other too far away to be there too."""
    distances = wrist_distances(body, hand)
    return bool(distances.min() < NEAR and distances.max() > FAR)


def is_imagined(body: Sighting, hands: Iterable[Hand | None]) -> bool:
    """Whether BlazePose may have taken a hand for a head. A face behind a hand can look the same."""
    return body.confidence < REAL and any(
        distance(body.head, hand.region.centre) < ON_HAND * hand.region.side for hand in hands if hand
    )


def owns(body: Sighting, hand: Hand, height: int, width: int) -> bool:
    """A hand is the target's if it is at their wrist or on their outline, or right before the camera."""
    if wrist_distances(body, hand).min() < NEAR or hand.region.side > TOO_LARGE * shoulder_width(body):
        return True
    x, y = np.clip(hand.points, 0, (width - 1, height - 1)).astype(int).T
    return bool(body.mask(height, width)[y, x].mean() > 0.5)
