"""Follows one person from frame to frame, for clips and live footage alike."""

from itertools import count

import numpy as np

from gesture_jax.modalities.person.motion import Thumbnail
from gesture_jax.modalities.person.search import Search
from gesture_jax.modalities.person.sighting import Colours, Frame, Sighting, distance

PATIENCE = 15  # frames to wait for a lost person where they were last seen
PRESENT = 0.5  # the presence that a faint sighting needs
VAGUE = 0.3  # the sharpness that it needs
GUESSES = 4  # of where the person is, at most, in the frame in which they slip away
RECHECK_EVERY = 5  # faint frames from one guess to the next, while the person lies still
BETTER = 0.03  # the gain in fit for which a guess replaces a faint sighting
MAX_STEP = 0.2  # of the head between sightings, in sides of the person's region
MAX_GROWTH = 1.5  # of that region between sightings
MAX_SHIFT = 0.6  # of the mask between sightings, in diagonals of its box
MAX_SPREAD = 3  # the growth of the mask's area between sightings
MAX_CHANGE = 0.25  # of the colours between sightings
STILL = 0.08  # the share of a person's mask that may change while they lie still
HELD = 0.2  # the share that may change before their last sighting no longer stands for them
COLOUR_MEMORY = 0.95  # per frame


class Trail:
    """While a person is clear, their head is followed. When they bend, fall or lie, their mask is."""

    def __init__(self, person: Sighting, frame: Frame, search: Search) -> None:
        self.person, self._frame = person, frame  # as last seen
        self.confirmed = person.sure  # whether they were ever surely a person
        self._search, self._colours, self._misses = search, person.colours, 0
        self._faint_frames, self._slipped = count(), False

    @property
    def lost(self) -> bool:
        return self._misses > PATIENCE

    def step(self, frame: Frame) -> Sighting | None:
        """The person in another frame, if they are seen."""
        if seen := self._find(frame):
            self.person, self._frame, self._misses, self._slipped = seen, frame, 0, False
            self.confirmed |= seen.sure
            self._colours = COLOUR_MEMORY * self._colours + (1 - COLOUR_MEMORY) * seen.colours
            return seen
        self._slipped = True
        if not self.person.sure and self._moved(frame) < HELD:  # the networks fail, but they are still there
            self._misses = 0
            return self.person
        self._misses += 1
        return None

    def _find(self, frame: Frame) -> Sighting | None:
        seen = self._search.look(frame, self.person.region)
        if seen.clear and _same_head(self.person, self._colours, seen):
            return seen
        if seen.sure and self.person.sure:  # somebody else has stepped in front
            return None
        # A faint sighting's landmarks may be upside down, and so would every later region be.
        guesses = (self._search.guess(frame, self.person.box) for _ in range(1 if self._slipped else GUESSES))
        if not self._may_be(seen):
            return next((other for other in guesses if other and self._may_be(other)), None)
        if next(self._faint_frames) % RECHECK_EVERY and self._moved(frame) < STILL:
            return seen
        other = next(guesses)
        return other if other and other.fit > seen.fit + BETTER and self._may_be(other) else seen

    def _may_be(self, seen: Sighting) -> bool:
        if seen.sure and self.person.sure:
            return _same_head(self.person, self._colours, seen)
        if seen.presence < PRESENT or seen.sharpness < VAGUE:
            return False
        # A fall shows another side of the person, sooner than the memory of their colours adapts.
        return same_body(self.person, seen, (self._colours + self.person.colours) / 2)

    def _moved(self, frame: Frame) -> float:
        """The share of the person's mask in which the picture has changed since they were last seen."""
        now = Thumbnail(frame)
        changed = now.changed(Thumbnail(self._frame).levels)[now.under(self.person.body)]
        return float(changed.mean()) if changed.size else 1.0


def _same_head(before: Sighting, colours: Colours, after: Sighting) -> bool:
    """A person may move fast or change colour, as by raising an arm. Both at once is somebody else."""
    step = distance(before.head, after.head) / before.region.side
    growth = after.region.side / before.region.side
    surprise = step / MAX_STEP + change(colours, after.colours) / MAX_CHANGE
    return surprise < 1 and 1 / MAX_GROWTH < growth < MAX_GROWTH


def same_body(before: Sighting, after: Sighting, colours: Colours) -> bool:
    """Likewise, but by the masks, which stay on a body whose landmarks are in doubt."""
    if not (before.area and 1 / MAX_SPREAD < after.area / before.area < MAX_SPREAD):
        return False
    shift = distance(before.body.mean(axis=0), after.body.mean(axis=0)) / max(distance(*before.box), 1)
    return shift / MAX_SHIFT + change(pooled(colours), pooled(after.colours)) / MAX_CHANGE < 1


def change(a: Colours, b: Colours) -> float:
    """0 for equal histograms, 1 for ones with nothing in common."""
    return 1 - float(np.sqrt(a * b).sum())


def pooled(colours: Colours) -> Colours:
    """The colours of the upper and the lower body together, for someone who may be either way up."""
    return colours.reshape(2, -1).sum(axis=0)
