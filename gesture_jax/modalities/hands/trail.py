"""Follows one hand from frame to frame, forwards or backwards in time."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from gesture_jax.modalities.hands.body import has_one_hand_at, owns
from gesture_jax.modalities.hands.hand import Hand, scaled
from gesture_jax.modalities.hands.motion import Snapshot
from gesture_jax.modalities.hands.networks import Networks
from gesture_jax.modalities.person.sighting import Frame, Region, Sighting, distance

PLAUSIBLE = 0.5  # the presence that a hand needs where one is expected
SURE = 0.8  # the presence that it needs to be found without a clue, or to be carried on without a look
IN_VIEW = 4  # landmarks inside the frame, at least
SAME = 0.15  # the `Hand.distance` below which two hands are one
OVERLAPPING = 0.4  # and below which they are one if the body has only one there
OFF_CENTRE = 0.15  # of a crop's side; a hand further from its middle gets a second, better crop
MOMENTUM = 0.7  # the share of its last step that a hand is expected to repeat
WIDER = 1.6  # the region in which a hand that slipped away is looked for, over its own


@dataclass(frozen=True)
class Scene:
    """A frame in which a hand is looked for, and what is known to be in it."""

    frame: Frame
    body: Sighting | None
    other: Hand | None  # the performer's other hand

    def contains(self, points: Float[np.ndarray, "*n 2"], margin: float = 0) -> Bool[np.ndarray, " *n"]:
        return ((points >= -margin) & (points < np.add(self.frame.shape[1::-1], margin))).all(axis=-1)

    def accepts(self, hand: Hand) -> bool:
        """Whether this is a hand, in view, of the target, and not the other one again."""
        if hand.presence < PLAUSIBLE or self.contains(hand.points).sum() < IN_VIEW:
            return False
        alone = self.body and has_one_hand_at(self.body, hand)
        if self.other and hand.distance(self.other) < (OVERLAPPING if alone else SAME):
            return False
        return not self.body or owns(self.body, hand, *self.frame.shape[:2])


def confirm(networks: Networks, scene: Scene, region: Region) -> Hand | None:
    """The hand in a region, if the scene accepts it."""
    hand = networks.look(scene.frame, region)
    if not scene.accepts(hand):
        return None
    shift = distance(hand.region.centre, region.centre) + distance(hand.region.up, region.up) / 2
    if shift > OFF_CENTRE * region.side and scene.accepts(again := networks.look(scene.frame, hand.region)):
        return again
    return hand


class Trail:
    def __init__(self, networks: Networks, frame: Frame, hand: Hand) -> None:
        self.hand = hand  # as last seen
        self._networks, self._velocity = networks, np.zeros(2)
        self._anchor, self._snapshot = hand, Snapshot(frame, hand.region)  # the network's last look

    def step(self, scene: Scene) -> Hand | None:
        """The hand in the next frame, if it is seen."""
        hand = self._snapshot.carry(self._anchor, scene.frame) if self._anchor.presence >= SURE else None
        if not (hand and scene.accepts(hand)):
            if not (hand := self._look(scene)):
                return None
            self._anchor, self._snapshot = hand, Snapshot(scene.frame, hand.region)
        self.hand, self._velocity = hand, hand.region.centre - self.hand.region.centre
        return hand

    def _look(self, scene: Scene) -> Hand | None:
        expected = Region(self.hand.region.centre + MOMENTUM * self._velocity, self.hand.region.up)
        return confirm(self._networks, scene, expected) or confirm(
            self._networks, scene, self._networks.recrop(scene.frame, scaled(expected, WIDER))
        )
