"""Finds people in a frame: the detector or movement proposes them, and the landmark network confirms."""

import math
from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np

from gesture_jax.modalities.person.motion import Background, Thumbnail
from gesture_jax.modalities.person.networks import Detection
from gesture_jax.modalities.person.prominence import centrality, prominence
from gesture_jax.modalities.person.sighting import Box, Frame, Point, Region, Sighting

SEARCH_EVERY = 32  # frames, at most
GLANCE_EVERY = 4  # frames from one look at what moves to the next, while nobody is seen
CENTRAL = 0.9
ZOOMS = (1, 2, 4)
OVERLAP = 0.4  # of neighbouring tiles, at least
FINEST_OVERLAP = 0.25  # less, since those tiles are most of a search's cost
LIKELY = 0.6  # the score that gets a proposal a look in a scene that seems empty, unless it is the best
AGAIN = 4  # the tiles of one zoom that are searched again while the scene stays empty, at most
FLAT = 24  # levels; a tile with a smaller range in every channel is a bare wall
SHARP = 0.5  # a hand in close-up can pass for a face, but its mask is less sharp than this
TURNED = 0  # stands for the zoom of the turned frames

# What a faint sighting needs to count as a newcomer.
MOVER_PRESENCE = 0.8
MOVER_FIT = 0.47
CAMERA_MOVED = 0.8  # the share of the frame in the box around what moved
EXPLAINED = 0.3  # the share of the foreground that is in its mask
AGREEMENT = 0.15  # that share times the share of its mask that is foreground

UP, DOWN, LEFT, RIGHT = np.array([[0, -1], [0, 1], [-1, 0], [1, 0]])

Detect = Callable[[Frame, Region], list[Detection]]
Look = Callable[[Frame, Region], Sighting]


def tiles(height: int, width: int, zoom: int, overlap: float = OVERLAP) -> list[Region]:
    """Overlapping squares that cover the frame, `zoom` times smaller than its longer side."""
    side = max(height, width) / zoom

    def centres(length: int) -> np.ndarray:
        spare = max(length - side, 0)
        count = math.ceil(spare / (side * (1 - overlap))) + 1
        return length / 2 + (np.linspace(-spare / 2, spare / 2, count) if spare else np.zeros(1))

    return [
        Region(np.array([x, y]), np.array([0, -side / 2])) for y in centres(height) for x in centres(width)
    ]


class Search:
    """Searches the frames of one clip or camera. It remembers the scene, so as not to search it twice."""

    def __init__(self, detect: Detect, look: Look) -> None:
        self._detect, self.look = detect, look
        self._empty: dict[tuple[int, int], Thumbnail] = {}  # by zoom and tile, the longest unsearched first
        self.background = Background()  # show it every GLANCE_EVERY-th frame
        self._turns, self._by_detector = cycle([DOWN, LEFT, RIGHT, UP]), cycle([False, True])

    def newcomers(self, frame: Frame, known: Sequence[Sighting]) -> list[Sighting]:
        """The people who are surely in the frame, besides the `known` ones.

        The detector sees people who fill about half a tile or more. Tiles get finer for as long as
        someone too small to have been seen could still be the most prominent.
        """
        height, width, _ = frame.shape
        people = list(known)
        for zoom in ZOOMS:
            squares = tiles(height, width, zoom, OVERLAP if zoom < ZOOMS[-1] else FINEST_OVERLAP)
            side = squares[0].side
            if not people:
                squares = self._worth_searching(frame, zoom, squares)
            people += self._confirmed(frame, squares, people)
            unbeaten = [person for person in people if prominence(person, width) > side / 2]
            # On the whole frame the detector overlooks a neighbour of any size, who might be more central.
            if any(zoom > 1 or centrality(person, width) > CENTRAL for person in unbeaten):
                break
        if not people:  # the detector overlooks many who lie, until the frame is turned
            (whole,) = tiles(height, width, 1)
            turned = [Region(whole.centre, up * whole.side / 2) for up in (LEFT, RIGHT, DOWN)]
            lying = self._confirmed(frame, self._worth_searching(frame, TURNED, turned), [])
            people = [person for person in lying if person.sharpness >= SHARP]
        if people:
            self._empty.clear()
        return people[len(known) :]

    def mover(self, frame: Frame) -> Sighting | None:
        """Someone who moves in the background's latest frame. They may be too faint for `newcomers`."""
        height, width, _ = frame.shape
        box = self.background.moving_box()
        if box is None or (share := np.ptp(box, axis=0).prod() / (height * width)) > CAMERA_MOVED:
            return None
        if seen := self._moving(frame, _upright(box)):
            return seen
        if share > CAMERA_MOVED / 2:
            return None
        # What moved may be a mere part of someone who lies.
        region = self._turned(frame, box.mean(axis=0), max(height, width) / 2)
        return self._moving(frame, region) if region else None

    def guess(self, frame: Frame, box: Box) -> Sighting | None:
        """A fresh look at whoever is in the box. Each call tries another way up."""
        box = box.clip(0, frame.shape[1::-1])
        if not next(self._by_detector):
            return self.look(frame, _upright(box))
        region = self._turned(frame, box.mean(axis=0), _reach(box))
        return self.look(frame, region) if region else None

    def _turned(self, frame: Frame, centre: Point, reach: float) -> Region | None:
        """The detector's best proposal around a point, with the frame turned the next way."""
        detections = self._detect(frame, Region(centre, next(self._turns) * reach))
        return detections[0].region if detections else None

    def _moving(self, frame: Frame, region: Region) -> Sighting | None:
        seen = self.look(frame, region)
        if seen.presence < MOVER_PRESENCE / 3 or seen.sharpness < SHARP / 2:  # not worth a closer look
            return None
        seen = self.look(frame, seen.region)
        if seen.presence < MOVER_PRESENCE or seen.fit < MOVER_FIT or seen.sharpness < SHARP:
            return None
        moved, explained = self.background.overlap(seen.body)
        return seen if explained > EXPLAINED and moved * explained > AGREEMENT else None

    def _confirmed(self, frame: Frame, squares: list[Region], known: list[Sighting]) -> list[Sighting]:
        people = list(known)
        detections = [detection for tile in squares for detection in self._detect(frame, tile)]
        for rank, (score, face, region) in enumerate(sorted(detections, key=lambda found: -found.score)):
            if rank and score < LIKELY and not people:
                break
            if any(person.has_head_at(face) for person in people):
                continue
            sighting = self.look(frame, region)
            if not sighting.clear:
                continue
            sighting = self.look(frame, sighting.region)  # the detector's region is rough
            if sighting.sure and not any(person.has_head_at(sighting.head) for person in people):
                people.append(sighting)
        return people[len(known) :]

    def _worth_searching(self, frame: Frame, zoom: int, squares: list[Region]) -> list[Region]:
        """Leaves out the tiles that are bare, or as they were when found empty. Changed ones take turns."""
        now = Thumbnail(frame)
        windows = {
            (zoom, index): now.window(tile.centre + np.array([[-0.5], [0.5]]) * tile.side)
            for index, tile in enumerate(squares)
        }
        windows = {key: at for key, at in windows.items() if np.ptp(now.levels[at], axis=(0, 1)).max() > FLAT}
        changes = {then: now.changed(then.levels) for then in set(self._empty.values())}
        changed = [
            key for key, then in self._empty.items() if key in windows and changes[then][windows[key]].any()
        ]
        chosen = [key for key in windows if key not in self._empty] + changed[:AGAIN]
        for key in chosen:
            self._empty.pop(key, None)
            self._empty[key] = now
        return [squares[index] for _, index in chosen]


def _reach(box: Box) -> float:
    return max(float(np.ptp(box, axis=0).max()), 1)


def _upright(box: Box) -> Region:
    """An ample region for a person in the box. If it touches the top of the frame, their head is beyond."""
    (_, top), reach = box[0], _reach(box)
    if top > 0.02 * reach:
        return Region(box.mean(axis=0), UP * reach)
    return Region(box.mean(axis=0) + UP * np.ptp(box[:, 1]) / 4, UP * 1.3 * reach)
