"""Follows the target through frames that come one at a time, with no view of the future."""

from gesture_jax.modalities.person.sighting import Frame, Sighting
from gesture_jax.modalities.person.tracking import SEARCH_EVERY, Look, Search, Trail, prominence

TAKEOVER = 1.5  # how many times more prominent than the target someone must be to take their place
LOSS_COST = 8  # a frame in which the target slips away brings the next search this many frames closer


class Follower:
    def __init__(self, search: Search, look: Look) -> None:
        self._search, self._look = search, look
        self._trail: Trail | None = None
        self._wait = 0  # frames until the next search

    def __call__(self, frame: Frame) -> Sighting | None:
        """The target in the next frame, if they are seen."""
        seen = self._trail.step(frame) if self._trail else None
        self._wait -= LOSS_COST if self._trail and not seen else 1
        if self._trail and self._trail.lost:
            self._trail = None
        if self._wait > 0:
            return seen
        width = frame.shape[1]
        new = self._search(frame, [seen] if seen else [])
        leader = max(new, key=lambda person: prominence(person, width), default=None)
        # While the target is missed, anyone about as prominent may be them; a bystander may not.
        bar = prominence(self._trail.person, width) * TAKEOVER ** (1 if seen else -1) if self._trail else 0
        if leader and prominence(leader, width) > bar:
            self._trail, seen = Trail(leader, self._look), leader
        self._wait = SEARCH_EVERY if self._trail else SEARCH_EVERY // 2
        return seen
