"""Opens a video file and gives the frames of its film. Clips and live recognition share these guards."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from gesture_jax.errors import ClipError
from gesture_jax.formats.frames import DAMAGE, check_size, reading
from gesture_jax.formats.timing import WHOLE, Span

log = logging.getLogger(__name__)


class Film:
    """The moving picture in an open file, which can be gone through once. Times count from its start."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self.name, self._path, self._container = path.name, path, container
        # FFmpeg would render a text file as a film of a terminal.
        if not container.streams.video or container.format.name == "tty":
            raise ClipError(f"{path.name} holds no video")
        self.stream = container.streams.video[_film_number(path) if container.streams.video[1:] else 0]
        if (codec := self.stream.codec_context) is None:
            raise ClipError(f"{path.name} uses a codec that FFmpeg cannot decode")
        check_size(path.name, 1, codec.height, codec.width)
        # A millisecond early, because containers round their timestamps.
        self.origin = float((self.stream.start_time or 0) * (self.stream.time_base or 0)) - 1e-3
        # A transport stream has no index, and its clock starts again where recordings were joined.
        self.is_transport = container.format.name == "mpegts"

    @property
    def interval(self) -> float:
        """The usual time between frames."""
        return 1 / float(self.stream.guessed_rate or 30)

    @property
    def stated_length(self) -> float:
        """The seconds that the header promises, for the film alone if it says. Some promise nothing."""
        if self._container.format.name == "avi":
            return self.stream.frames * float(self.stream.time_base or 0)
        whole = (self._container.duration or 0) / av.time_base - max(self.origin, 0)
        return min(whole, float((self.stream.duration or 0) * (self.stream.time_base or 0)) or whole)

    def packets(self, start: float = 0.0) -> Iterator[av.Packet]:
        """Those of every stream, from the film's last key frame before `start` or earlier."""
        if start and self.is_transport:
            self._seek_without_index(start)
        elif start and not self._container.format.name.startswith("mpeg"):  # .mpg times few of its frames
            self._seek(start)
        shift, latest = 0, None
        for packet in self._container.demux():
            if self.is_transport and packet.stream is self.stream and packet.dts is not None:
                if latest is not None and packet.dts + shift < latest:
                    shift = latest + round(self.interval / packet.time_base) - packet.dts
                packet.dts = latest = packet.dts + shift
                packet.pts = None if packet.pts is None else packet.pts + shift
            yield packet

    def _seek(self, seconds: float) -> None:
        self._container.seek(round((self.origin + seconds) * av.time_base))

    def _time(self, packet: av.Packet) -> float:
        return (packet.pts or packet.dts or 0) * float(packet.time_base or 0) - self.origin

    def _seek_without_index(self, start: float) -> None:
        """A seek lands on any frame, so it backs off until a key frame comes in time."""
        lead = 1.0 if self.clock_rises() else start
        while lead < start:
            self._seek(start - lead)
            ahead = self._container.demux(self.stream)
            key = next((packet for packet in ahead if packet.is_keyframe or self._time(packet) > start), None)
            if key is not None and self._time(key) <= start:
                self._seek(start - lead)
                return
            lead *= 2
        self._container.seek(0, unsupported_byte_offset=True)

    def clock_rises(self) -> bool:
        """Whether the timestamps are in order at places all over the file."""
        times: list[int] = []
        for offset in np.linspace(0, self._path.stat().st_size, 16, endpoint=False):
            self._container.seek(int(offset), unsupported_byte_offset=True)
            times += islice((p.dts for p in self._container.demux(self.stream) if p.dts is not None), 1)
        return times == sorted(times)

    def count(self, span: Span = WHOLE, limited: bool = True) -> int:
        """About how many frames `span` has. It decodes none, so it refuses a long or cut-off file quickly."""
        count, reached, torn = 0, 0.0, False
        for packet in self.packets(span.start):
            if not packet.size:
                continue
            torn, time = packet.is_corrupt, self._time(packet)
            reached = max(reached, time + (packet.duration or 0) * float(packet.time_base or 0))
            if packet.stream is self.stream and time >= span.start:
                if time >= span.end:
                    return count
                count += 1
                check_size(self.name, count * limited)
        # An AVI's header is often wrong, so it is believed only if the file ends torn.
        promised = self.stated_length if torn or self._container.format.name != "avi" else 0
        if count and reached + self.interval < (1 - DAMAGE) * promised:
            raise ClipError(
                f"{self.name} is truncated: it ends after {reached:.1f} of its {promised:.1f} seconds"
            )
        return count

    def length(self, start: float = 0.0) -> float:
        """The time at which the last frame ends, found by going through the packets from `start`."""
        own = (packet for packet in self.packets(start) if packet.stream is self.stream and packet.size)
        return max(map(self._time, own), default=0.0) + self.interval

    def frames(self, span: Span, count: int) -> Iterator[av.VideoFrame]:
        """The `count` or so frames of `span`, without a few that are damaged."""
        damaged, keyed = 0, not (span.start and self.is_transport)
        for packet in self.packets(span.start):
            if packet.stream is not self.stream or not (keyed := keyed or packet.is_keyframe):
                continue
            frames = None
            with suppress(av.InvalidDataError):
                # Joining transport streams marks a sound packet as corrupt, so theirs are tried.
                frames = None if packet.is_corrupt and not self.is_transport else packet.decode()
            damaged += frames is None or packet.is_corrupt
            if damaged > DAMAGE * max(count, 1):
                raise ClipError(f"{self.name} is damaged: over {DAMAGE:.0%} of its frames cannot be decoded")
            for frame in frames or []:
                time = (frame.time or 0) - self.origin
                if time >= span.end:
                    return
                if time >= span.start or not span.start:
                    check_size(self.name, 1, frame.height, frame.width)
                    yield frame
        if damaged:
            log.warning("%s has %d damaged frame(s)", self.name, damaged)


@contextmanager
def open_film(path: Path, **options: str) -> Iterator[Film]:
    """Errors while the file is open become ClipErrors. `options` are FFmpeg's."""
    with reading(path, "a video", av.FFmpegError), av.open(str(path.absolute()), options=options) as file:
        yield Film(path, file)


def _film_number(path: Path) -> int:
    """The first video stream that is no cover or strip of thumbnails, whether or not those are marked."""
    with av.open(str(path.absolute())) as container:
        streams = container.streams.video
        counts = Counter(
            packet.stream_index for packet in islice(container.demux(streams), 64) if packet.size
        )
        most = max(counts.values(), default=0)
        enough = max(most / 5, min(most, 2))
        return next(number for number, stream in enumerate(streams) if counts[stream.index] >= enough)
