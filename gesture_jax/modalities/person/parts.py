"""Divides a person's mask into body parts, by drawing a body of capsules around the landmarks."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from gesture_jax.modalities.person.sighting import (
    ANKLES,
    EARS,
    ELBOWS,
    HIPS,
    INDEXES,
    KNEES,
    NOSE,
    PINKIES,
    SHOULDERS,
    TOES,
    WRISTS,
)
from gesture_jax.transforms.body import PARTS

CELLS = 128  # along the mask's longer side; the borders between parts are drawn about this finely
REACH = 0.15  # metres; mask further from the body, or in a piece that does not touch it, is something else


def _capsules() -> list[tuple[str, np.ndarray, np.ndarray, float]]:
    """Each capsule's part, its two ends as weights of the landmarks, and its radius in metres."""
    at = np.eye(33)
    thorax, pelvis, ears = (at[pair].mean(axis=0) for pair in (SHOULDERS, HIPS, EARS))
    capsules = [
        ("head", ears + 0.15 * (ears - thorax), 0.6 * ears + 0.25 * at[NOSE] + 0.15 * thorax, 0.095),
        ("torso", 0.85 * thorax + 0.15 * pelvis, 0.1 * thorax + 0.9 * pelvis, 0.1),
    ]
    for index, side in enumerate(("left", "right")):
        shoulder, elbow, wrist, pinky, finger, hip, knee, ankle, toe = (
            at[pair[index]]
            for pair in (SHOULDERS, ELBOWS, WRISTS, PINKIES, INDEXES, HIPS, KNEES, ANKLES, TOES)
        )
        palm = (pinky + finger) / 2 - wrist
        capsules += [
            (
                "torso",
                0.5 * shoulder + 0.4 * thorax + 0.1 * hip,
                0.1 * shoulder + 0.8 * hip + 0.1 * pelvis,
                0.08,
            ),
            (f"{side}_upper_arm", 0.9 * shoulder + 0.1 * elbow, elbow, 0.05),
            (f"{side}_forearm", elbow, 0.1 * elbow + 0.9 * wrist, 0.042),
            (f"{side}_hand", wrist + 0.5 * palm, wrist + 1.3 * palm, 0.048),
            (f"{side}_thigh", 0.8 * hip + 0.2 * knee, knee, 0.07),
            (f"{side}_shin", 0.9 * knee + 0.1 * ankle, ankle, 0.055),
            (f"{side}_shin", ankle, toe, 0.045),
        ]
    return capsules


_NAMES, _STARTS, _ENDS, _RADII = (np.array(column) for column in zip(*_capsules(), strict=True))
_LABELS = np.array([PARTS.index(name) for name in _NAMES], np.uint8)


def label_parts(
    mask: Bool[np.ndarray, "height width"],
    pixels: Float[np.ndarray, "33 2"],
    world: Float[np.ndarray, "33 3"],
) -> UInt8[np.ndarray, "height width"]:
    """Gives each pixel of the mask the part that covers it nearest the camera, or else the closest part."""
    parts = mask.view(np.uint8).copy()
    left, top, width, height = cv2.boundingRect(parts)
    if not width:
        return parts
    box = parts[top : top + height, left : left + width]
    per_metre = np.sqrt(pixels.var(axis=0).sum() / world[:, :2].var(axis=0).sum())
    step = max(1, round(max(height, width) / CELLS))
    grid = cv2.dilate(box, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step].copy()
    rows, columns = np.nonzero(grid)
    points = (np.stack([columns, rows]) + 0.5) * step - 0.5
    landmarks = np.column_stack([(pixels - (left, top)) / per_metre, world[:, 2]])
    labels, gaps = _label(points / per_metre, landmarks)
    pieces = cv2.connectedComponents(grid)[1][rows, columns].astype(int)
    on_body = (np.bincount(pieces, gaps < 0) > 0)[pieces] & (gaps < REACH)
    grid[rows, columns] = labels * on_body
    cells: np.ndarray = cv2.resize(grid, None, fx=step, fy=step, interpolation=cv2.INTER_NEAREST_EXACT)
    box *= cells[:height, :width]
    return parts


def _label(
    points: Float[np.ndarray, "2 n"], landmarks: Float[np.ndarray, "33 3"]
) -> tuple[UInt8[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """The part at each point of the picture plane, and how far outside the body the point is, in metres."""
    x, y, z = (_STARTS @ landmarks).T[..., None].astype(np.float32)  # each is capsules x 1
    dx, dy, dz = ((_ENDS - _STARTS) @ landmarks).T[..., None].astype(np.float32)
    radii = _RADII[:, None].astype(np.float32)
    x, y = points[0].astype(np.float32) - x, points[1].astype(np.float32) - y
    length = dx**2 + dy**2 + 1e-9
    along = (x * (dx / length) + y * (dy / length)).clip(0, 1)
    squared = (x - along * dx) ** 2 + (y - along * dy) ** 2
    outside = np.sqrt(squared) - radii
    depth = z + along * dz - np.sqrt(np.maximum(radii**2 - squared, 0))
    rank = np.where(outside < 0, depth, 100 + outside)  # any capsule that covers beats all that do not
    return _LABELS[rank.argmin(axis=0)], outside.min(axis=0)
