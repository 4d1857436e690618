"""Reads video files as upright frames: whole and evenly spaced in time, or one by one with their times."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from gesture_jax.errors import ClipError
from gesture_jax.formats.container import open_film
from gesture_jax.formats.display import Screen, Size, shrunk
from gesture_jax.formats.frames import check_length, stride
from gesture_jax.formats.timing import WHOLE, Span, even_grid

__all__ = ["VIDEO_SUFFIXES", "Span", "Video", "read_grey_video", "read_video", "shrunk", "stream_video"]

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".gif", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv",
    ".flv", ".3gp", ".ogv",
)  # fmt: skip

Video = UInt8[np.ndarray, "time height width 3"]


def read_video(path: Path, short_side: int | None = None, span: Span = WHOLE) -> Video:
    """Decodes a clip to RGB, shrinking each frame as it comes so that its shorter side fits `short_side`."""
    return _read(path, short_side, span)


def read_grey_video(path: Path, span: Span = WHOLE) -> np.ndarray:
    """Decodes a clip to one channel: 16 bits where it is stored as 16-bit grey, otherwise 8."""
    return _read(path, None, span, grey=True)


def stream_video(path: Path, short_side: int | None = None) -> Iterator[tuple[float, np.ndarray]]:
    """The RGB frames of a video of any length, with rising times in seconds from the first."""
    with open_film(path) as film:
        count = film.count(limited=False)
    with open_film(path) as film:
        screen, seconds, origin, shown = Screen(film.stream, short_side), 0.0, 0.0, 0
        for frame in film.frames(WHOLE, count):
            if not shown:
                origin = frame.time or 0
            else:
                stamped = (frame.time or 0) - origin  # may be absent or out of order
                seconds = stamped if stamped > seconds + 1e-6 else seconds + film.interval
            shown += 1
            yield seconds, screen(frame)
    check_length(path.name, shown)


def _read(
    path: Path, short_side: int | None, span: Span, grey: bool = False, canvas: Size | None = None
) -> np.ndarray:
    with open_film(path) as film:
        count = film.count(span)
    with open_film(path) as film:
        frames, screen = film.frames(span, count), Screen(film.stream, short_side, grey, canvas)
        if (first := next(frames, None)) is None:
            raise ClipError(f"{path.name} has no frames" + (f" from {span.start:g} s" if span.start else ""))
        image, times = screen(first), [first.time]
        step = stride(count, image.nbytes)
        images = np.empty((count // step + 1, *image.shape), image.dtype)  # far cheaper than many small ones
        images[0] = image
        for frame in islice(frames, step - 1, None, step):
            if len(times) == len(images):  # a packet can hold several frames
                images = np.concatenate([images, np.empty_like(images)])
            images[len(times)] = screen(frame)
            times.append(frame.time)
    if screen.needed != screen.canvas:  # the picture changed shape, and needs more room than at first
        del images
        return _read(path, short_side, span, grey, screen.needed)
    check_length(path.name, len(times))
    shown = even_grid(times)
    shown = shown[:: stride(len(shown), image.nbytes)]
    return images[: len(times)] if np.array_equal(shown, range(len(times))) else images[shown]
