"""Decides who among several people is the target."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gesture_jax.modalities.person.sighting import Region

CENTRE_WIDTH = 0.18  # the standard deviation of `centrality`, in frame widths


class Located(Protocol):
    @property
    def region(self) -> Region: ...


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
