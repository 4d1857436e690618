"""Reads video files as upright RGB frames."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from jaxtyping import UInt8

from gesture_jax.errors import ClipError

MAX_FRAMES = 3000

Video = UInt8[np.ndarray, "time height width 3"]


def shrunk(height: int, width: int, short_side: int | None) -> tuple[int, int]:
    """The size of a frame whose shorter side is at most `short_side`."""
    scale = min(1.0, short_side / min(height, width)) if short_side else 1.0
    return round(height * scale), round(width * scale)


def read_video(path: Path, short_side: int | None = None) -> Video:
    """Decodes a whole clip, shrinking each frame as it comes so that its shorter side fits `short_side`."""
    try:
        with av.open(str(path.absolute()), metadata_errors="replace") as container:
            if not container.streams.video:
                raise ClipError(f"{path.name} holds no video")
            frames = list(_upright(container.decode(video=0), path.name, short_side))
    except av.FFmpegError as error:
        raise ClipError(f"{path.name} cannot be read as a video: {error.strerror}") from error
    if not frames:
        raise ClipError(f"{path.name} has no frames")
    return np.stack(frames)


def _upright(frames: Iterator[av.VideoFrame], name: str, short_side: int | None) -> Iterator[np.ndarray]:
    for index, frame in enumerate(frames):
        if index == 0:
            height, width = shrunk(frame.height, frame.width, short_side)
            turns = round(frame.rotation / 90)
        if index == MAX_FRAMES:
            raise ClipError(f"{name} has more than {MAX_FRAMES} frames; cut it into single gestures")
        image = frame.to_ndarray(format="rgb24", width=width, height=height, interpolation="AREA")
        yield np.rot90(image, turns)
