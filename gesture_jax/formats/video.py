"""Reads video files as upright frames, evenly spaced in time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from jaxtyping import UInt8

from gesture_jax.errors import ClipError
from gesture_jax.formats.frames import DAMAGE, check_size, reading, stride

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".gif", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv",
    ".flv", ".3gp", ".ogv",
)  # fmt: skip
LONGEST_HOLD = 30  # in frames; a longer gap between timestamps is a pause in the recording

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)

Video = UInt8[np.ndarray, "time height width 3"]


@dataclass(frozen=True)
class Span:
    """A part of a video, in seconds from its first frame. It includes `start` and excludes `end`."""

    start: float = 0.0
    end: float = math.inf


WHOLE = Span()


def shrunk(height: int, width: int, short_side: int | None) -> tuple[int, int]:
    """The size of a frame whose shorter side is at most `short_side`."""
    scale = min(1.0, short_side / min(height, width)) if short_side else 1.0
    return round(height * scale), round(width * scale)


def read_video(path: Path, short_side: int | None = None, span: Span = WHOLE) -> Video:
    """Decodes a clip to RGB, shrinking each frame as it comes so that its shorter side fits `short_side`."""
    return _read(path, short_side, span, lambda frame: "rgb24")


def read_grey_video(path: Path) -> np.ndarray:
    """Decodes a clip to one channel: 16 bits where it is stored as 16-bit grey, otherwise 8."""
    return _read(path, None, WHOLE, lambda frame: "gray16le" if "gray16" in frame.format.name else "gray")


def _read(path: Path, short_side: int | None, span: Span, form: Callable[[av.VideoFrame], str]) -> np.ndarray:
    with open_video(path, span) as container:
        packets = _count_packets(container, path.name, span)
    with open_video(path, span) as container:
        frames = _decode(container, path.name, span, packets)
        if (first := next(frames, None)) is None:
            raise ClipError(f"{path.name} has no frames" + (f" from {span.start:g} s" if span.start else ""))
        check_size(path.name, 1, first.height, first.width)
        convert = upright(container.streams.video[0], first, short_side, form(first))
        image, times = convert(first), [first.time]
        step = stride(packets, image.nbytes)
        images = np.empty(
            (packets // step + 1, *image.shape), image.dtype
        )  # far cheaper than many small ones
        images[0] = image
        for frame in islice(frames, step - 1, None, step):
            if len(times) == len(images):  # a packet can hold several frames
                images = np.concatenate([images, np.empty_like(images)])
            images[len(times)] = convert(frame)
            times.append(frame.time)
    shown = np.repeat(np.arange(len(times)), _holds(times))
    shown = shown[:: stride(len(shown), image.nbytes)]
    return images[: len(times)] if np.array_equal(shown, range(len(times))) else images[shown]


@contextmanager
def open_video(path: Path, span: Span = WHOLE) -> Iterator[InputContainer]:
    """The file, at the last key frame before `span`. Errors while it is open become ClipErrors."""
    with reading(path, "a video", av.FFmpegError), av.open(str(path.absolute())) as container:
        # FFmpeg would render a text file as a film of a terminal.
        if not container.streams.video or container.format.name == "tty":
            raise ClipError(f"{path.name} holds no video")
        stream = container.streams.video[0]
        if stream.codec_context is None:
            raise ClipError(f"{path.name} uses a codec that FFmpeg cannot decode")
        check_size(path.name, 1, stream.codec_context.height, stream.codec_context.width)
        # MPEG streams have no index, and seeking in them lands after the key frame.
        if span.start and not container.format.name.startswith("mpeg"):
            container.seek(round((_origin(stream) + span.start) * av.time_base))
        yield container


def _origin(stream: av.VideoStream) -> float:
    """The first frame's time, less a millisecond because containers round their timestamps."""
    return float((stream.start_time or 0) * (stream.time_base or 0)) - 1e-3


def _count_packets(container: InputContainer, name: str, span: Span) -> int:
    """About how many frames `span` has. It decodes none, and so refuses a long or cut-off file quickly."""
    stream = container.streams.video[0]
    count, reached, torn, origin = 0, 0.0, False, _origin(stream)
    for packet in container.demux():
        if not packet.size:
            continue
        torn, unit = packet.is_corrupt, float(packet.time_base or 0)
        time = (packet.pts or packet.dts or 0) * unit - origin
        reached = max(reached, time + (packet.duration or 0) * unit)
        if packet.stream is stream and time >= span.start:
            if time >= span.end:
                return count
            count += 1
            check_size(name, count)
    if container.format.name == "avi":  # its header is often wrong; believe it only if the file ends torn
        promised = stream.frames * float(stream.time_base or 0) if torn else 0
    else:
        promised = (container.duration or 0) / av.time_base - max(origin, 0)
    if count and reached + 1 / float(stream.guessed_rate or 1) < (1 - DAMAGE) * promised:
        raise ClipError(f"{name} is truncated: it ends after {reached:.1f} of its {promised:.1f} seconds")
    return count


def _decode(container: InputContainer, name: str, span: Span, packets: int) -> Iterator[av.VideoFrame]:
    """The frames of `span`, without a few that are damaged."""
    stream = container.streams.video[0]
    damaged, origin = 0, _origin(stream)
    for packet in container.demux(stream):
        frames = None
        with suppress(av.InvalidDataError):
            frames = None if packet.is_corrupt else packet.decode()
        damaged += frames is None
        if damaged > DAMAGE * max(packets, 1):
            raise ClipError(f"{name} is damaged: over {DAMAGE:.0%} of its frames cannot be decoded")
        for frame in frames or []:
            time = (frame.time or 0) - origin
            if time >= span.end:
                return
            if time >= span.start or not span.start:
                yield frame


def upright(
    stream: av.VideoStream, first: av.VideoFrame, short_side: int | None, form: str = "rgb24"
) -> Callable[[av.VideoFrame], np.ndarray]:
    """Converts frames as a player shows them: with square pixels, turned, flipped and in standard range."""
    wide = max(1, round(first.width * (stream.sample_aspect_ratio or 1)))
    height, width = shrunk(first.height, wide, short_side)
    matrix = first.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    sideways = abs(b) > abs(a)
    down, across = (-1 if sign < 0 else 1 for sign in ((b, c) if sideways else (d, a)))
    tones = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}
    options: dict[str, Any] = tones if first.color_trc in _HDR else {"threads": 1}  # more only add cost
    reformatter = VideoReformatter()  # each frame would set up its own

    def convert(frame: av.VideoFrame) -> np.ndarray:
        image = reformatter.reformat(frame, width, height, form, interpolation="AREA", **options).to_ndarray()
        return (image.swapaxes(0, 1) if sideways else image)[::down, ::across]

    return convert


def _holds(times: list[float | None]) -> np.ndarray:
    """For how many usual frame intervals each frame is shown: more than one only at a variable rate."""
    gaps = np.diff(np.array(times, float))
    if not gaps.size or not (gaps > 0).all():  # absent or disordered timestamps say nothing
        return np.ones(len(times), int)
    usual = np.quantile(gaps, 0.5, method="lower")
    return np.append(np.clip(np.floor(gaps / usual + 0.4), 1, LONGEST_HOLD), 1).astype(int)
