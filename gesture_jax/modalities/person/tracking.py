"""Follows people through a clip and chooses its target."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.person import skipping
from gesture_jax.modalities.person.sighting import Colours, Frame, Region, Sighting, distance
from gesture_jax.modalities.person.target import NOBODY

SEARCH_EVERY = 32  # frames, at most
PATIENCE = 15  # frames to wait for a lost person where they were last seen
PLAUSIBLE = 0.45  # the confidence that keeps a track going
MAX_STEP = 0.2  # of the head between sightings, in sides of the person's region
MAX_GROWTH = 1.5  # of that region between sightings
MAX_CHANGE = 0.25  # of the colours between sightings
ALIKE = 0.2  # the change of colours below which two tracks may be one person
COLOUR_MEMORY = 0.95  # per frame
CENTRE_WIDTH = 0.18  # the standard deviation of `centrality`, in frame widths

Sightings = dict[int, Sighting]  # by frame
Look = Callable[[Frame, Region], Sighting]
Search = Callable[[Frame, Sequence[Sighting]], list[Sighting]]


class Located(Protocol):
    @property
    def region(self) -> Region: ...


class Trail:
    """One person from frame to frame."""

    def __init__(self, person: Sighting, look: Look) -> None:
        self.person = person  # as last seen
        self._look, self._colours, self._misses = look, person.colours, 0

    @property
    def lost(self) -> bool:
        return self._misses > PATIENCE

    def step(self, frame: Frame) -> Sighting | None:
        seen = self._look(frame, self.person.region)
        if not (seen.confidence >= PLAUSIBLE and _continues(self.person, self._colours, seen)):
            self._misses += 1
            return None
        self.person, self._misses = seen, 0
        self._colours = COLOUR_MEMORY * self._colours + (1 - COLOUR_MEMORY) * seen.colours
        return seen


def track_target(video: Video, search: Search, look: Look, skip: bool = False) -> Sightings:
    """The sightings of the clip's target.

    Searching is dear, so it runs on a few frames. Whoever is most prominent in one of them is followed
    both ways in time, as is anyone who may be such a person back in view. Other bystanders cost nothing more.
    With `skip`, frames in which little changes are filled in without a look, and not searched.
    """
    width = video.shape[2]
    searches = math.ceil((len(video) - 1) / SEARCH_EVERY) + 1
    tracks: list[Sightings] = []
    searched = 0
    for frame in np.linspace(0, len(video) - 1, searches, dtype=int).tolist():
        known = [track[frame] for track in tracks if frame in track]
        if skip and known and skipping.nobody_came(video[searched], video[frame], known[0]):
            continue
        new, searched = search(video[frame], known), frame
        leader = max([*known, *new], key=lambda person: prominence(person, width), default=None)
        for person in new:
            missing = [track for track in tracks if frame not in track]
            if person is leader or any(_alike(_colours(track), person.colours) for track in missing):
                earlier = _follow(video, range(frame, -1, -1), person, look, tracks, skip)
                later = _follow(video, range(frame, len(video)), person, look, tracks, skip)
                _add(tracks, earlier | {frame: person} | later)
    if not tracks:
        raise ClipError(NOBODY)
    return choose(tracks, width)


def centrality(person: Located, width: int) -> float:
    """1 in the middle of the picture, falling towards 0 at its left and right edges."""
    return math.exp(-0.5 * ((person.region.centre[0] / width - 0.5) / CENTRE_WIDTH) ** 2)


def prominence(person: Located, width: int) -> float:
    """Position decides; among people who are about equally central, the larger is nearer the camera."""
    return centrality(person, width) * person.region.side


def choose[Someone: Located](tracks: Sequence[dict[int, Someone]], width: int) -> dict[int, Someone]:
    """Each frame votes for its most prominent person. A vote for someone near the edge counts for little."""
    votes = np.zeros(len(tracks))
    for frame in set().union(*tracks):
        scores = [prominence(track[frame], width) if frame in track else -1 for track in tracks]
        leader = scores.index(max(scores))
        votes[leader] += centrality(tracks[leader][frame], width)
    return tracks[int(votes.argmax())]


def _follow(
    video: Video, frames: range, person: Sighting, look: Look, others: Sequence[Sightings], skip: bool
) -> Sightings:
    """Follows a person from the first of `frames` until they are lost, or turn out to be followed already."""
    track: Sightings = {}
    trail = Trail(person, look)
    last: Sighting | None = person  # in the first of the frames that are left
    while len(frames) > 1 and not trail.lost:
        stride = skipping.stride(video, frames, last) if skip and last else 1
        seen = trail.step(video[frames[stride]])
        if stride > 1 and not seen:  # they may have been in view until a moment before
            stride, seen = 1, trail.step(video[frames[1]])
        if seen and last:
            track |= skipping.fill(video, frames[: stride + 1], last, seen)
        frames, last = frames[stride:], seen
        if seen:
            track[frames[0]] = seen
            if any(frames[0] in other and _same(other[frames[0]], seen) for other in others):
                break
    return track


def _add(tracks: list[Sightings], new: Sightings) -> None:
    """Joins a track to that of a look-alike who is never seen elsewhere at the same time, if there is one."""
    for track in tracks:
        apart = any(not _same(track[frame], new[frame]) for frame in track.keys() & new.keys())
        if not apart and _alike(_colours(track), _colours(new)):
            track.update(new)
            return
    tracks.append(new)


def _continues(before: Sighting, colours: Colours, after: Sighting) -> bool:
    """A person may move fast or change colour, as by raising an arm. Both at once is somebody else."""
    step = distance(before.head, after.head) / before.region.side
    growth = after.region.side / before.region.side
    surprise = step / MAX_STEP + _change(colours, after.colours) / MAX_CHANGE
    return surprise < 1 and 1 / MAX_GROWTH < growth < MAX_GROWTH


def _same(a: Sighting, b: Sighting) -> bool:
    return a.has_head_at(b.head) and _alike(a.colours, b.colours)


def _alike(a: Colours, b: Colours) -> bool:
    return _change(a, b) < ALIKE


def _change(a: Colours, b: Colours) -> float:
    """0 for equal histograms, 1 for ones with nothing in common."""
    return 1 - float(np.sqrt(a * b).sum())


def _colours(track: Sightings) -> Colours:
    return np.mean([person.colours for person in track.values()], axis=0)
