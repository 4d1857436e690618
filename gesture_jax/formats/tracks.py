"""Follows people through a sensor's tracking ids, which change when it loses and finds someone."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

SAME_PLACE = 0.15  # metres between two poses, on average over the joints
STEP = 0.5  # someone who is found again in the next frame may seem to have moved this far
SPEED = 0.05  # and this much further for each frame between

PosesByFrame = dict[int, np.ndarray]  # poses by frame


def follow(frames: Sequence[Mapping[str, np.ndarray]]) -> list[PosesByFrame]:
    """Each person's poses, from each frame's poses by id."""
    tracks: dict[str, PosesByFrame] = {}
    for time, bodies in enumerate(frames):
        for pair in combinations([key for key in bodies if time - 1 in tracks.get(key, ())], 2):
            if _exchanged([tracks[key][time - 1] for key in pair], [bodies[key] for key in pair]):
                tracks[pair[0]], tracks[pair[1]] = tracks[pair[1]], tracks[pair[0]]
        for key, pose in bodies.items():
            tracks.setdefault(key, {})[time] = pose
    people: list[PosesByFrame] = []
    for track in tracks.values():
        mismatch, nearest = min(((_mismatch(p, track), n) for n, p in enumerate(people)), default=(1, 0))
        if mismatch < 1:
            people[nearest] = track | people[nearest]
        else:
            people.append(track)
    return people


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    seen = np.isfinite(first + second).all(axis=-1) & first.any(axis=-1) & second.any(axis=-1)
    return float(np.linalg.norm((first - second)[seen], axis=-1).mean()) if seen.any() else np.inf


def _exchanged(before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> bool:
    """Whether each of two ids has jumped to where the other was."""
    if min(map(_distance, before, after, strict=True)) < 2 * SAME_PLACE:
        return False
    return max(map(_distance, before, after[::-1], strict=True)) < SAME_PLACE


def _mismatch(first: PosesByFrame, second: PosesByFrame) -> float:
    """Below 1 if the tracks can be one person: in one place while both run, and close where they meet."""
    if both := first.keys() & second.keys():
        return float(np.median([_distance(first[time], second[time]) for time in both])) / SAME_PLACE
    start = min(second)
    near = min(first, key=lambda time: abs(time - start))
    return _distance(first[near], second[start]) / (STEP + SPEED * min(abs(near - start), 20))
