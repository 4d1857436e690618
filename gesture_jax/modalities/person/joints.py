"""From BlazePose's landmarks in some frames to steady Human3.6M joints.

SciPy could bridge and smooth them, but importing those parts of it would add a second to every `predict`.
"""

import numpy as np
from jaxtyping import Float, Int

from gesture_jax.modalities.person.sighting import ANKLES, EARS, ELBOWS, HIPS, KNEES, NOSE, SHOULDERS, WRISTS
from gesture_jax.transforms.body import LAYOUTS

MAX_GAP = 6  # frames that are bridged
WINDOW = 5  # frames

_POWERS = np.vander(np.arange(WINDOW), 3)
_PARABOLA = _POWERS @ np.linalg.pinv(_POWERS)  # from a window's values to those of its best parabola


def to_h36m(landmarks: Float[np.ndarray, "time 33 axes"]) -> Float[np.ndarray, "time 17 axes"]:
    pelvis, thorax, ears = (landmarks[:, pair].mean(axis=1) for pair in (HIPS, SHOULDERS, EARS))
    joints = {
        "pelvis": pelvis,
        "spine": (pelvis + thorax) / 2,
        "thorax": thorax,
        "nose": landmarks[:, NOSE],
        "head": ears + (ears - thorax) / 2,  # BlazePose has no landmark on top of the head
    }
    limbs = {
        "hip": HIPS,
        "knee": KNEES,
        "ankle": ANKLES,
        "shoulder": SHOULDERS,
        "elbow": ELBOWS,
        "wrist": WRISTS,
    }
    for name, (left, right) in limbs.items():
        joints |= {f"left_{name}": landmarks[:, left], f"right_{name}": landmarks[:, right]}
    return np.stack([joints[name] for name in LAYOUTS["h36m"].joints], axis=1)


def stretches(frames: Int[np.ndarray, " seen"]) -> list[Int[np.ndarray, " _"]]:
    """Splits ascending frame numbers at the gaps that are too long to bridge."""
    return np.split(frames, np.flatnonzero(np.diff(frames) > MAX_GAP + 1) + 1)


def bridged(
    frames: Int[np.ndarray, " seen"], points: Float[np.ndarray, "seen n axes"]
) -> Float[np.ndarray, "time n axes"]:
    """The points in every frame from the first to the last, moving straight through the gaps."""
    places = np.interp(np.arange(frames[0], frames[-1] + 1), frames, np.arange(len(frames)))
    before, after = points[np.floor(places).astype(int)], points[np.ceil(places).astype(int)]
    return before + (after - before) * (places % 1)[:, None, None]


def smoothed(points: Float[np.ndarray, "time n axes"]) -> Float[np.ndarray, "time n axes"]:
    """Fits a parabola around each frame, which damps jitter but, unlike an average, keeps a wave's peaks."""
    if len(points) < WINDOW:
        return points
    times = np.arange(len(points))
    starts = np.clip(times - WINDOW // 2, 0, len(points) - WINDOW)
    return np.einsum("tw,twna->tna", _PARABOLA[times - starts], points[starts[:, None] + np.arange(WINDOW)])
