"""Chooses the target among the people that a segmentation shows."""

from dataclasses import dataclass

import cv2
import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.modalities.learned.stages import Mask, Masks
from gesture_jax.modalities.person.prominence import choose
from gesture_jax.modalities.person.sighting import Region
from gesture_jax.modalities.person.target import NOBODY
from gesture_jax.modalities.person.trail import PATIENCE
from gesture_jax.transforms.body import PARTS

GRID = 120  # cells along the frame's short side, on which people are told apart
REACH = 3  # cells; pieces with no wider gap between them, such as a blurred hand and its arm, are one person
LEAST = 8  # cells that a person's head and torso each cover
OVERLAP = 0.2  # the IoU that makes two frames' figures one person

_HEAD, _TORSO = PARTS.index("head"), PARTS.index("torso")


@dataclass(frozen=True, eq=False)
class Figure:
    """One connected body in one frame."""

    cells: Mask  # 1 on and just around it
    region: Region  # in cells


def _figures(parts: Mask) -> list[Figure]:
    count, pieces = cv2.connectedComponents(cv2.dilate(parts, np.ones((REACH + 2,) * 2, np.uint8)))
    heads, torsos = (np.bincount(pieces[parts == part], minlength=count) for part in (_HEAD, _TORSO))
    figures = []
    for piece in np.flatnonzero(np.minimum(heads, torsos) >= LEAST):
        cells = pieces == piece
        centre = np.argwhere(cells & (parts == _TORSO)).mean(axis=0)[::-1]
        # The area stands for nearness: unlike the height, it does not grow when an arm is raised.
        figures.append(Figure(cells.astype(np.uint8), Region(centre, np.array([0, -np.sqrt(cells.sum())]))))
    return figures


def _overlap(a: Figure, b: Figure) -> float:
    return np.count_nonzero(a.cells & b.cells) / np.count_nonzero(a.cells | b.cells)


def _link(tracks: list[dict[int, Figure]], frame: int, figure: Figure) -> None:
    """Adds a figure to the recent track that it overlaps most, or starts a new one."""
    recent = [(track, last) for track in tracks if 0 < frame - (last := next(reversed(track))) <= PATIENCE]
    overlaps = [_overlap(track[last], figure) for track, last in recent]
    if max(overlaps, default=0) > OVERLAP:
        recent[np.argmax(overlaps)][0][frame] = figure
    else:
        tracks.append({frame: figure})


def keep_target(parts: Masks) -> Masks:
    """`parts` with all but the target turned to background. The vote is the default extractor's."""
    height, width = parts.shape[1:]
    grid = [round(GRID * side / min(height, width)) for side in (width, height)]
    tracks: list[dict[int, Figure]] = []
    for frame, labels in enumerate(parts):
        figures = _figures(cv2.resize(labels, grid, interpolation=cv2.INTER_NEAREST_EXACT))
        for figure in sorted(figures, key=lambda figure: -figure.region.side):
            _link(tracks, frame, figure)
    if not tracks:
        raise ClipError(NOBODY)
    kept = np.zeros_like(parts)
    for frame, figure in choose(tracks, grid[0]).items():
        kept[frame] = parts[frame] * cv2.resize(
            figure.cells, (width, height), interpolation=cv2.INTER_NEAREST
        )
    return kept
