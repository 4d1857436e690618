"""Finds and follows the target's hands in frames that come one at a time."""

from itertools import cycle

from gesture_jax.modalities.hands.body import wrist_region
from gesture_jax.modalities.hands.hand import Hand, Pair, scaled
from gesture_jax.modalities.hands.motion import Snapshot
from gesture_jax.modalities.hands.networks import load_networks
from gesture_jax.modalities.hands.sides import Sides
from gesture_jax.modalities.hands.trail import SURE, Scene, Trail, confirm
from gesture_jax.modalities.person.exposure import Exposure
from gesture_jax.modalities.person.search import tiles
from gesture_jax.modalities.person.sighting import Frame, Region, Sighting, distance

DETECT_EVERY = 12  # frames, while a hand is missing
EMPTY_COST = 4  # a frame without body and hands brings the next detection this many frames closer
SCALES = (1, 2, 1, 0.55)  # of the detector's square, over the frame; they take turns while nothing is seen
PROPOSALS = 3  # of the palm detector that get a look, at most
TAKEN = 0.2  # a proposal this near a known hand is that hand, in sides of its region


class HandTracker:
    """Instances share their process's interpreters, so call them from one thread at a time."""

    def __init__(self, weights: str = "") -> None:
        self.networks = load_networks(weights)
        self._trails: list[Trail | None] = [None, None]
        self._sides, self._expose = Sides(), Exposure()
        self._searched: dict[tuple[str, float], Snapshot] = {}  # by the wrist's side or the detector's scale
        self._scales = cycle(SCALES)
        self._wait = 0  # frames until the next detection

    def __call__(self, frame: Frame, body: Sighting | None) -> Pair:
        """The left and right hand in the next frame, each None if it is not seen."""
        frame = self._expose(frame)
        hands: list[Hand | None] = [None, None]
        trails = {side: trail for side, trail in enumerate(self._trails) if trail}
        for side in sorted(trails, key=lambda side: -trails[side].hand.presence):
            hands[side] = trails[side].step(Scene(frame, body, hands[1 - side]))
        for side in (0, 1):
            if body and not hands[side]:
                hands[side] = self._at_wrist(
                    Scene(frame, body, hands[1 - side]), side, wrist_region(body, side)
                )
        self._wait -= 1 if body or any(hands) else EMPTY_COST
        lost = not body and any(not hands[side] for side in trails)
        if lost:
            self._scales = cycle(SCALES)
            self._searched.clear()
        if not all(hands) and (self._wait <= 0 or lost):
            self._wait = DETECT_EVERY
            self._detect(frame, body, hands)
        pair = self._sides((hands[0], hands[1]), body)
        followed = {trail.hand: trail for trail in trails.values()}
        self._trails = [
            (followed.get(hand) or Trail(self.networks, frame, hand)) if hand else None for hand in pair
        ]
        for side in (0, 1):
            if pair[side]:  # if it is lost, the search must start anew
                self._searched.pop(("wrist", side), None)
        return pair

    def _at_wrist(self, scene: Scene, side: int, rough: Region) -> Hand | None:
        in_view = scene.contains(rough.centre, margin=0.1 * rough.side)
        if in_view and self._changed(("wrist", side), scene.frame, rough):
            return confirm(self.networks, scene, self.networks.recrop(scene.frame, rough))
        return None

    def _detect(self, frame: Frame, body: Sighting | None, hands: list[Hand | None]) -> None:
        """Fills the empty places in `hands` with what the palm detector finds."""
        if body or any(hands):
            self._scales = cycle(SCALES)
        scale, (whole,) = next(self._scales), tiles(frame.shape[0], frame.shape[1], zoom=1)
        if not self._changed(("palms", scale), frame, whole):
            return
        for region in self.networks.detect(frame, scaled(whole, scale))[:PROPOSALS]:
            other = hands[0] or hands[1]
            if all(hands) or (other and distance(other.region.centre, region.centre) < TAKEN * region.side):
                continue
            hand = confirm(self.networks, Scene(frame, body, other), region)
            if hand and hand.presence >= SURE:
                hands[hands.index(None)] = hand

    def _changed(self, search: tuple[str, float], frame: Frame, region: Region) -> bool:
        """Whether a search could find anything that it did not find last time."""
        if search in self._searched and self._searched[search].matches(frame):
            return False
        self._searched[search] = Snapshot(frame, region)
        return True
