"""Converts decoded frames to pictures as a player shows them."""

import threading
from functools import lru_cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

Size = tuple[int, int]  # height and width

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_tone_mapping = threading.Lock()


def shrunk(height: int, width: int, short_side: int | None) -> Size:
    """The size of a frame whose shorter side is at most `short_side`."""
    scale = min(1.0, short_side / min(height, width)) if short_side else 1.0
    return round(height * scale), round(width * scale)


def _inside(size: Size, canvas: Size) -> Size:
    """The largest size of these proportions that fits. Rounding alone leaves no border."""
    scale = min(canvas[0] / size[0], canvas[1] / size[1])
    height, width = (max(1, round(side * scale)) for side in size)
    return canvas if height >= 0.98 * canvas[0] - 1 and width >= 0.98 * canvas[1] - 1 else (height, width)


def _centred(image: np.ndarray, canvas: Size) -> np.ndarray:
    if image.shape[:2] == canvas:
        return image
    spare = [whole - side for whole, side in zip(canvas, image.shape, strict=False)]
    return np.pad(image, [(gap // 2, gap - gap // 2) for gap in spare] + [(0, 0)] * (image.ndim - 2))


def letterboxed(image: np.ndarray, canvas: Size) -> np.ndarray:
    """The image at this size, in its own proportions and with black around it."""
    height, width = _inside((image.shape[0], image.shape[1]), canvas)
    return _centred(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), canvas)


@lru_cache(maxsize=8)
def _tone_mapper(*_geometry: object) -> VideoReformatter:
    """FFmpeg takes seconds to set up a conversion from HDR, so clips of one kind share it."""
    return VideoReformatter()


class Screen:
    """Shows a film's frames at one size: with square pixels, turned, flipped and in standard range.

    `canvas` is the size before shrinking to `short_side`, by default the first frame's. A frame of another
    shape is letterboxed. `needed` is the canvas on which none so far would have been made smaller for that.
    """

    def __init__(
        self, stream: av.VideoStream, short_side: int | None, grey: bool = False, canvas: Size | None = None
    ) -> None:
        self._stream, self._short_side, self._grey = stream, short_side, grey
        self.canvas = self.needed = canvas
        self._coded: Size | None = None
        self._reformatter = VideoReformatter()  # each frame would set up its own

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        if (frame.height, frame.width) != self._coded:
            self._measure(frame)
        height, width = self._inner[::-1] if self._sideways else self._inner
        if frame.color_trc in _HDR:
            with _tone_mapping:
                mapper = _tone_mapper(
                    self._coded, frame.format.name, frame.color_trc, self._inner, self._form
                )
                frame = mapper.reformat(
                    frame, width, height, self._form, interpolation="AREA",
                    dst_color_trc=ColorTrc.BT709, dst_color_primaries=ColorPrimaries.BT709,
                )  # fmt: skip
        else:  # more threads would only add cost
            frame = self._reformatter.reformat(
                frame, width, height, self._form, interpolation="AREA", threads=1
            )
        image = frame.to_ndarray()
        image = image.swapaxes(0, 1) if self._sideways else image
        return _centred(image[:: self._down, :: self._across], self._outer)

    def _measure(self, frame: av.VideoFrame) -> None:
        if self._coded is None:
            aspect = self._stream.sample_aspect_ratio
            self._form = ("gray16le" if "gray16" in frame.format.name else "gray") if self._grey else "rgb24"
        else:
            aspect = self._stream.codec_context.sample_aspect_ratio
        self._coded = frame.height, frame.width
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._sideways = abs(b) > abs(a)
        self._down, self._across = (-1 if sign < 0 else 1 for sign in ((b, c) if self._sideways else (d, a)))
        wide = max(1, round(frame.width * (aspect or 1)))
        size = (wide, frame.height) if self._sideways else (frame.height, wide)
        self.canvas, self.needed = self.canvas or size, self.needed or size
        if _inside(size, self.canvas) != self.canvas:
            self.needed = max(size[0], self.needed[0]), max(size[1], self.needed[1])
        self._outer = shrunk(*self.canvas, self._short_side)
        self._inner = _inside(size, self._outer)
