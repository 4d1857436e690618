"""Finds everyone in a frame: the detector proposes on overlapping tiles, the landmark network confirms."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gesture_jax.modalities.person.networks import Detection
from gesture_jax.modalities.person.sighting import Frame, Region, Sighting
from gesture_jax.modalities.person.tracking import PLAUSIBLE, Look, centrality, prominence

SURE = 0.65  # the confidence that a newcomer needs
CENTRAL = 0.9
ZOOMS = (1, 2, 4)
OVERLAP = 0.4  # of neighbouring tiles, at least

Detect = Callable[[Frame, Region], list[Detection]]


def tiles(height: int, width: int, zoom: int) -> list[Region]:
    """Overlapping squares that cover the frame, `zoom` times smaller than its longer side."""
    side = max(height, width) / zoom

    def centres(length: int) -> np.ndarray:
        spare = max(length - side, 0)
        count = math.ceil(spare / (side * (1 - OVERLAP))) + 1
        return length / 2 + (np.linspace(-spare / 2, spare / 2, count) if spare else np.zeros(1))

    return [
        Region(np.array([x, y]), np.array([0, -side / 2])) for y in centres(height) for x in centres(width)
    ]


def newcomers(detect: Detect, look: Look, frame: Frame, known: Sequence[Sighting]) -> list[Sighting]:
    """The people in the frame besides the `known` ones.

    The detector sees people who fill about half a tile or more. Tiles get finer for as long as
    someone too small to have been seen could still be the most prominent.
    """
    height, width, _ = frame.shape
    people = list(known)
    for zoom in ZOOMS:
        squares = tiles(height, width, zoom)
        detections = [detection for tile in squares for detection in detect(frame, tile)]
        for _, face, region in sorted(detections, key=lambda detection: -detection.score):
            if any(person.has_head_at(face) for person in people):
                continue
            sighting = look(frame, region)
            if sighting.confidence < PLAUSIBLE:
                continue
            sighting = look(frame, sighting.region)  # the detector's region is rough
            if sighting.confidence >= SURE and not any(
                person.has_head_at(sighting.head) for person in people
            ):
                people.append(sighting)
        unbeaten = [person for person in people if prominence(person, width) > squares[0].side / 2]
        # On the whole frame the detector overlooks a neighbour of any size, who might be more central.
        if any(zoom > 1 or centrality(person, width) > CENTRAL for person in unbeaten):
            break
    return people[len(known) :]
