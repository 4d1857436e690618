"""Timed frames from a file, a camera or the caller, one at a time."""

import math
import os
import time
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import cv2

from gesture_jax.errors import UserError
from gesture_jax.formats.display import letterboxed, shrunk
from gesture_jax.formats.video import stream_video
from gesture_jax.inference.inputs import checked
from gesture_jax.modalities.person.sighting import Frame
from gesture_jax.modalities.target_person import EXTRACTION_SIDE

MAX_RATE = 65  # frames a second; dropping those beyond it bounds the memory that a window takes

Timed = tuple[float, Frame]
Footage = str | os.PathLike[str] | int | Iterable[Timed]


def open_footage(footage: Footage) -> Generator[Timed]:
    """RGB frames of one size, with rising times in seconds."""
    if isinstance(footage, str | os.PathLike):
        footage = stream_video(Path(footage).expanduser(), EXTRACTION_SIDE)
    elif isinstance(footage, int):
        footage = _camera(footage)
    latest, size = -math.inf, None
    for seconds, given in footage:
        if not seconds > latest:
            raise UserError(f"Frame times must rise, and {seconds} s comes after {latest} s.")
        if seconds - latest >= 1 / MAX_RATE:
            frame = checked("video", [given])[0]
            latest, size = seconds, size or shrunk(frame.shape[0], frame.shape[1], EXTRACTION_SIDE)
            yield seconds, letterboxed(frame, size)


def _camera(number: int) -> Iterator[Timed]:
    camera = cv2.VideoCapture(number)
    try:
        if not camera.isOpened():
            raise UserError(
                f"Camera {number} cannot be opened. Check that it is connected, that no other program is "
                "using it, and that this one is allowed to."
            )
        start = None
        while (read := camera.read())[0]:
            now = time.perf_counter()
            start = start or now
            yield now - start, cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB)
        raise UserError(f"Camera {number} stopped giving frames.")
    finally:
        camera.release()
