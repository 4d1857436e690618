"""Writes a copy of the footage with each event's label on its frames."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gesture_jax.errors import UserError
from gesture_jax.formats.encoding import JPEG
from gesture_jax.inference.live.footage import Timed
from gesture_jax.inference.live.spotting import Event
from gesture_jax.modalities.person.sighting import Frame

_CODECS = {".mp4": "libx264", ".mov": "libx264", ".mkv": "libx264", ".webm": "libvpx"}
_TICK = Fraction(1, 1000)


def captioned(frame: Frame, text: str) -> Frame:
    picture, size = Image.fromarray(frame), max(10, min(frame.shape[:2]) // 14)
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, picture.width, 1.6 * size), fill="black")
    draw.text((size / 2, size / 5), text, fill="white", font=ImageFont.load_default(size))
    return np.asarray(picture)


class Annotator:
    """Holds frames back for `delay` seconds, by when their events are known. `close` writes the last ones."""

    def __init__(self, path: Path, delay: float) -> None:
        if path.suffix.lower() not in _CODECS:
            raise UserError(f"The annotated video's name must end in one of {', '.join(_CODECS)}.")
        if path.exists():
            raise UserError(f"{path} exists. Give the annotated video a new name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._container = av.open(str(path.absolute()), "w")
        self._codec, self._delay, self._origin = _CODECS[path.suffix.lower()], delay, 0.0
        self._waiting: deque[tuple[float, bytes]] = deque()
        self._events: deque[Event] = deque()

    def record(self, frames: Iterable[Timed]) -> Iterator[Timed]:
        """Passes `frames` on."""
        for time, frame in frames:
            if not self._container.streams:
                self._start(time, frame)
            self._waiting.append((time, JPEG.encode(frame)))
            while self._waiting[0][0] < time - self._delay:
                self._write(*self._waiting.popleft())
            yield time, frame

    def add(self, event: Event) -> None:
        self._events.append(event)

    def close(self) -> None:
        with self._container:
            while self._waiting:
                self._write(*self._waiting.popleft())
            for stream in self._container.streams.video:
                self._container.mux(stream.encode())

    def _start(self, time: float, frame: Frame) -> None:
        height, width = (side + side % 2 for side in frame.shape[:2])  # the codecs need even sides
        self._container.add_stream(self._codec, width=width, height=height, time_base=_TICK)
        self._origin = time

    def _write(self, time: float, encoded: bytes) -> None:
        while self._events and self._events[0].end < time:
            self._events.popleft()
        picture = JPEG.decode(encoded)
        if self._events and (event := self._events[0]).start <= time:
            picture = captioned(picture, f"{event.label} {event.confidence:.0%}")
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame.pts, frame.time_base = round((time - self._origin) / _TICK), _TICK
        self._container.mux(self._container.streams.video[0].encode(frame))
