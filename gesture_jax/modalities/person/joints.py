"""From BlazePose's landmarks in some frames to steady Human3.6M joints."""

import numpy as np
from jaxtyping import Float, Int
from scipy.interpolate import make_interp_spline
from scipy.signal import savgol_filter

from gesture_jax.modalities.person.sighting import ANKLES, EARS, ELBOWS, HIPS, KNEES, NOSE, SHOULDERS, WRISTS
from gesture_jax.transforms.body import LAYOUTS

MAX_GAP = 6  # frames that are bridged
WINDOW = 5  # frames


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
    if len(frames) == 1:
        return points
    return make_interp_spline(frames, points, k=1)(np.arange(frames[0], frames[-1] + 1))


def smoothed(points: Float[np.ndarray, "time n axes"]) -> Float[np.ndarray, "time n axes"]:
    """Fits a parabola around each frame, which damps jitter but, unlike an average, keeps a wave's peaks."""
    return savgol_filter(points, WINDOW, 2, axis=0) if len(points) >= WINDOW else points
