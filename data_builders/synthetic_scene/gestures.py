"""The gestures, as paths of the wrists.

A waypoint is (outwards, up, forwards) from the shoulder, in arm lengths. Directions in the names are those
that the camera sees. The paths suit a left-handed performer, for whom outwards is the right of the image.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

Waypoint = tuple[float, float, float]
Trajectory = Float[np.ndarray, "time 3"]

_REST = (0.16, -0.95, 0.08)
_SWIPE = [(-0.62, -0.08, 0.58), (0.0, -0.02, 0.75), (0.82, -0.05, 0.4)]
_CIRCLE = [(0.15 - 0.5 * np.sin(a), 0.1 - 0.5 * np.cos(a), 0.62) for a in np.linspace(0, 2 * np.pi, 13)]
_WAVE = [(0.7, 0.0, 0.4), *[(0.25, 0.62, 0.3), (0.8, 0.42, 0.25)] * 2, (0.7, 0.0, 0.4)]
_CLAP = [(0.35, -0.25, 0.6), *[(-0.22, -0.2, 0.62), (0.35, -0.25, 0.6)] * 2]
_SPREAD_RAISE = [(0.95, -0.1, 0.15), (0.1, -0.15, 0.45), (0.12, 0.88, 0.25), (0.1, -0.15, 0.5)]

# The leading hand's waypoints, and whether the other hand joins in.
_PATHS: dict[str, tuple[Sequence[Waypoint], bool]] = {
    "swipe_left": (_SWIPE[::-1], False),
    "swipe_right": (_SWIPE, False),
    "circle_clockwise": (_CIRCLE, False),
    "circle_anticlockwise": (_CIRCLE[::-1], False),
    "spread_then_raise": (_SPREAD_RAISE, True),
    "raise_then_spread": (_SPREAD_RAISE[::-1], True),
    "wave": (_WAVE, False),
    "clap": (_CLAP, True),
}
GESTURES = tuple(_PATHS)

# What a gesture becomes when the image is flipped. The others stay themselves.
MIRRORED = {
    "swipe_left": "swipe_right",
    "swipe_right": "swipe_left",
    "circle_clockwise": "circle_anticlockwise",
    "circle_anticlockwise": "circle_clockwise",
}


def wrist_tracks(
    gesture: str,
    left_handed: bool,
    progress: Float[np.ndarray, " time"],
    extent: Float[np.ndarray, " 3"],
    offset: Float[np.ndarray, " 3"],
) -> dict[str, Trajectory]:
    """Each side's wrist as `progress` runs from rest at 0 to rest at 1, on a scaled and shifted path."""
    waypoints, both_hands = _PATHS[gesture if left_handed else MIRRORED.get(gesture, gesture)]
    leading = _follow(np.array([_REST, *(np.array(waypoints) * extent + offset), _REST]), progress)
    other = leading if both_hands else np.broadcast_to(_REST, leading.shape)
    return {"left": leading, "right": other} if left_handed else {"left": other, "right": leading}


def _follow(path: Float[np.ndarray, "waypoint 3"], progress: Float[np.ndarray, " time"]) -> Trajectory:
    """Travels along a polyline, averaging over a short stretch of it to round the corners."""
    travelled = np.cumsum(np.linalg.norm(np.diff(path, axis=0, prepend=path[:1]), axis=1))
    stretch = progress[:, None] * travelled[-1] + np.linspace(-0.1, 0.1, 5) * np.sin(
        np.pi * progress[:, None]
    )
    return np.stack([np.interp(stretch, travelled, axis).mean(1) for axis in path.T], axis=-1)
