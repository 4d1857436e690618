"""Reads arrays from MATLAB files."""

from pathlib import Path

import numpy as np
import scipy.io

from gesture_jax.errors import ClipError
from gesture_jax.formats.frames import reading


def read_frames(path: Path, key: str) -> np.ndarray:
    """The variable `key`, a stack of matrices with time last, as an array with time first."""
    # SciPy reports a damaged file through many exception types.
    with reading(path, "a MATLAB file", Exception), path.open("rb") as file:
        variables = scipy.io.loadmat(file, variable_names=[key])
    if key not in variables:
        raise ClipError(f"{path.name} has no variable {key}")
    array = variables[key]
    if array.dtype.kind not in "uif" or array.ndim > 3 or not array.size:
        raise ClipError(f"{key} in {path.name} is not a series of numeric frames")
    return np.moveaxis(np.atleast_3d(array), -1, 0)  # MATLAB drops the last axis of a single frame
