"""A new clip's files or arrays, as the inputs that a dataset's builder would give."""

import os
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from gesture_jax.errors import ClipError
from gesture_jax.formats.frames import check_size
from gesture_jax.formats.readers import READERS
from gesture_jax.modalities.producer import Source
from gesture_jax.transforms.spatial import zoom

Recording = str | os.PathLike[str] | ArrayLike

_FORMS = {
    "video": "uint8 RGB of shape (time, height, width, 3)",
    "depth": "millimetres of shape (time, height, width)",
    "skeleton": "numbers of shape (time, joints, axes) or (people, time, joints, axes)",
}


def as_inputs(**recordings: Recording | None) -> dict[str, Source]:
    return {kind: as_source(kind, each) for kind, each in recordings.items() if each is not None}


def as_source(kind: str, recording: Recording) -> Source:
    if isinstance(recording, str | os.PathLike):
        return Source.file(Path(recording).expanduser(), READERS[kind])
    array = checked(kind, recording)
    if kind == "video":
        return Source(lambda short_side: zoom(array, None, short_side, cv2.INTER_AREA), kind)
    return Source(lambda: array, kind)


def checked(kind: str, frames: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(frames)
    except ValueError as error:
        raise ClipError(f"the {kind}'s frames differ in size") from error
    if kind == "video":
        fits = array.dtype == np.uint8 and array.ndim == 4 and array.shape[-1] == 3
    else:
        fits = array.dtype.kind in "uif" and array.ndim in (3, 3 + (kind == "skeleton"))
    if not (fits and array.size):
        raise ClipError(f"the {kind} is {array.dtype} of shape {array.shape}; give {_FORMS[kind]}")
    check_size(f"the {kind}", *array.shape[-3:] if kind == "skeleton" else array.shape[:3])
    return array
