"""Timed frames from a file, a camera or the caller, one at a time."""

import logging
import math
import os
import time
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import av
import cv2

from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.frames import check_size
from gesture_jax.formats.video import open_video, shrunk, upright
from gesture_jax.inference.inputs import checked
from gesture_jax.modalities.person.sighting import Frame
from gesture_jax.modalities.target_person import EXTRACTION_SIDE

log = logging.getLogger(__name__)

MAX_RATE = 65  # frames a second; dropping those beyond it bounds the memory that a window takes

Timed = tuple[float, Frame]
Footage = str | os.PathLike[str] | int | Iterable[Timed]


def open_footage(footage: Footage) -> Generator[Timed]:
    """RGB frames of one size, with rising times in seconds."""
    if isinstance(footage, str | os.PathLike):
        footage = _file(Path(footage).expanduser())
    elif isinstance(footage, int):
        footage = _camera(footage)
    latest, size = -math.inf, None
    for seconds, given in footage:
        if not seconds > latest:
            raise UserError(f"Frame times must rise, and {seconds} s comes after {latest} s.")
        if seconds - latest >= 1 / MAX_RATE:
            frame = checked("video", [given])[0]
            latest, size = seconds, size or shrunk(frame.shape[0], frame.shape[1], EXTRACTION_SIDE)
            yield seconds, cv2.resize(frame, size[::-1], interpolation=cv2.INTER_AREA)


def _file(path: Path) -> Iterator[Timed]:
    with open_video(path) as container:
        stream = container.streams.video[0]
        frames = _decoded(container, path.name)
        if (first := next(frames, None)) is None:
            raise ClipError(f"{path.name} has no frames")
        check_size(path.name, 1, first.height, first.width)
        convert = upright(stream, first, EXTRACTION_SIDE)
        origin, seconds, interval = first.time or 0, 0.0, 1 / float(stream.guessed_rate or 30)
        yield seconds, convert(first)
        for frame in frames:
            stamped = (frame.time or 0) - origin  # may be absent or out of order
            seconds = stamped if stamped > seconds + 1e-6 else seconds + interval
            yield seconds, convert(frame)


def _decoded(container: av.container.InputContainer, name: str) -> Iterator[av.VideoFrame]:
    """Goes on past damaged frames, and says so at the end."""
    damaged = 0
    for packet in container.demux(container.streams.video[0]):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            damaged += 1
    if damaged:
        log.warning("%s: left out %d damaged frame(s)", name, damaged)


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
