"""Follows people through a clip and chooses its target."""

import math
from collections.abc import Sequence

import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.person import skipping
from gesture_jax.modalities.person.exposure import brightened
from gesture_jax.modalities.person.prominence import choose, prominence
from gesture_jax.modalities.person.search import GLANCE_EVERY, SEARCH_EVERY, Search
from gesture_jax.modalities.person.sighting import Colours, Sighting
from gesture_jax.modalities.person.target import NOBODY
from gesture_jax.modalities.person.trail import Trail, change, pooled, same_body

ALIKE = 0.2  # the change of colours below which two tracks may be one person

Sightings = dict[int, Sighting]  # by frame


def track_target(video: Video, search: Search, skip: bool = False) -> Sightings:
    """The sightings of the clip's target.

    Searching is dear, so it runs on a few frames. Whoever is most prominent in one of them is followed
    both ways in time, as is anyone who may be such a person back in view. Other bystanders cost nothing more.
    In the frames that are still empty, so is anyone who moves.
    With `skip`, frames in which little changes are filled in without a look, and not searched.
    """
    video, width = brightened(video), video.shape[2]
    tracks: list[Sightings] = []

    def follow(person: Sighting, frame: int) -> None:
        earlier = _follow(video, range(frame, -1, -1), person, search, tracks, skip)
        later = _follow(video, range(frame, len(video)), person, search, tracks, skip)
        _add(tracks, earlier | {frame: person} | later)

    searches, searched = math.ceil((len(video) - 1) / SEARCH_EVERY) + 1, 0
    for frame in np.linspace(0, len(video) - 1, searches, dtype=int).tolist():
        known = [track[frame] for track in tracks if frame in track]
        if skip and known and skipping.nobody_came(video[searched], video[frame], known[0]):
            continue
        new, searched = search.newcomers(video[frame], known), frame
        leader = max([*known, *new], key=lambda person: prominence(person, width), default=None)
        for person in new:
            missing = [track for track in tracks if frame not in track]
            if person is leader or any(_alike(_colours(track), person.colours) for track in missing):
                follow(person, frame)
    if len(set().union(*tracks)) < len(video):
        search.background.preview(video)
        for frame in range(0, len(video), GLANCE_EVERY):
            search.background.update(video[frame])
            if not any(frame in track for track in tracks) and (mover := search.mover(video[frame])):
                follow(mover, frame)
    if not tracks:
        raise ClipError(NOBODY)
    confirmed = [track for track in tracks if any(person.sure for person in track.values())]
    return choose(confirmed or tracks, width)


def _follow(
    video: Video, frames: range, person: Sighting, search: Search, others: Sequence[Sightings], skip: bool
) -> Sightings:
    """Follows a person from the first of `frames` until they are lost, or turn out to be followed already."""
    track: Sightings = {}
    trail = Trail(person, video[frames[0]], search)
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
        ours, theirs = _colours(track), _colours(new)
        if _mostly_faint(track) or _mostly_faint(new):
            ours, theirs = pooled(ours), pooled(theirs)
        if not apart and _alike(ours, theirs):
            track.update(new)
            return
    tracks.append(new)


def _mostly_faint(track: Sightings) -> bool:
    return sum(person.sure for person in track.values()) < len(track) / 2


def _same(a: Sighting, b: Sighting) -> bool:
    if a.has_head_at(b.head) and _alike(a.colours, b.colours):
        return True
    return not (a.sure and b.sure) and same_body(a, b, a.colours)


def _alike(a: Colours, b: Colours) -> bool:
    return change(a, b) < ALIKE


def _colours(track: Sightings) -> Colours:
    return np.mean([person.colours for person in track.values()], axis=0)
