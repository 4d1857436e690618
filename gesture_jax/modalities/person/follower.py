"""Follows the target through frames that come one at a time, with no view of the future."""

from itertools import count

from gesture_jax.modalities.person.exposure import Exposure
from gesture_jax.modalities.person.prominence import prominence
from gesture_jax.modalities.person.search import GLANCE_EVERY, SEARCH_EVERY, Search
from gesture_jax.modalities.person.sighting import Frame, Sighting
from gesture_jax.modalities.person.trail import Trail

TAKEOVER = 1.5  # how many times more prominent than the target someone must be to take their place
LOSS_COST = 8  # a frame in which the target slips away brings the next search this many frames closer


class Follower:
    def __init__(self, search: Search) -> None:
        self._search, self._expose, self._frames = search, Exposure(), count()
        self._trail: Trail | None = None
        self._wait = 0  # frames until the next search

    def __call__(self, frame: Frame) -> Sighting | None:
        """The target in the next frame, if they are seen."""
        frame = self._expose(frame)
        seen = self._trail.step(frame) if self._trail else None
        self._wait -= LOSS_COST if self._trail and not seen else 1
        if self._trail and self._trail.lost:
            self._trail = None
        if self._wait <= 0:
            seen = self._take_over(frame, self._search.newcomers(frame, [seen] if seen else []), seen)
            self._wait = SEARCH_EVERY if self._trail else SEARCH_EVERY // 2
        if next(self._frames) % GLANCE_EVERY == 0:
            self._search.background.update(frame)
            if not seen and (mover := self._search.mover(frame)):
                seen = self._take_over(frame, [mover], seen)
        return seen

    def _take_over(self, frame: Frame, new: list[Sighting], seen: Sighting | None) -> Sighting | None:
        """Makes the most prominent of the `new` people the target, if they have the better claim."""
        width, bar = frame.shape[1], 0.0
        leader = max(new, key=lambda person: prominence(person, width), default=None)
        if self._trail and self._trail.confirmed:
            # While the target is missed, anyone about as prominent may be them; a bystander may not.
            bar = prominence(self._trail.person, width) * TAKEOVER ** (1 if seen else -1)
        if not leader or prominence(leader, width) <= bar:
            return seen
        self._trail = Trail(leader, frame, self._search)
        return leader
