"""How frames are stored: each as its own bytes, so that a reader decodes only those that it samples."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import lz4.block
import numpy as np
from einops import rearrange

SHORTCUT_BYTES = 48 * 1024  # the most that a frame may grow by in order to decode faster

# The shortcut's length; the height, width, channels (0: no such axis) and bytes of its values; the mark.
_FOOTER = struct.Struct("<IHHBB4s")
_MARK = b"LZ4p"  # neither a JPEG nor a PNG ends like this
_DTYPES: dict[int, np.dtype] = {1: np.dtype("u1"), 2: np.dtype("<u2")}


@dataclass(frozen=True)
class Codec:
    encode: Callable[[np.ndarray], bytes]
    decode: Callable[[bytes], np.ndarray]
    raw: bool = False  # the bytes are the values, so that frames can be joined and decoded as one


def _to_jpeg(image: np.ndarray) -> bytes:
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def _from_image(data: bytes, mode: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
    if image is None:
        raise ValueError("a stored frame is damaged")
    return image


def _pack(values: bytes) -> bytes:
    """Packing harder takes ten times as long. On flow it halves the size, and the time to unpack."""
    packed = lz4.block.compress(values)
    if SHORTCUT_BYTES / 3 < len(packed) < 2 * SHORTCUT_BYTES:
        return lz4.block.compress(values, "high_compression", compression=4)
    return packed


def without_shortcut(data: bytes) -> bytes:
    """What decides a stored frame's values, however it was packed."""
    if not data.endswith(_MARK):
        return data
    return data[: -_FOOTER.size - _FOOTER.unpack(data[-_FOOTER.size :])[0]]


def _with_shortcut(image: Codec) -> Codec:
    """Follows an image with its own decoded values under LZ4, where those are small enough.

    They unpack several times as fast. Image decoders stop before them, and get the same values.
    """

    def encode(frame: np.ndarray) -> bytes:
        data = image.encode(frame)
        values = image.decode(data)
        packed = _pack(values.astype(_DTYPES[values.itemsize]).tobytes())
        if len(packed) > SHORTCUT_BYTES:
            return data
        return data + packed + _FOOTER.pack(len(packed), *(*values.shape, 0)[:3], values.itemsize, _MARK)

    def decode(data: bytes) -> np.ndarray:
        if not data.endswith(_MARK):
            return image.decode(data)
        end = len(data) - _FOOTER.size
        length, height, width, channels, itemsize, _ = _FOOTER.unpack_from(data, end)
        shape = (height, width, channels) if channels else (height, width)
        return np.ndarray(shape, _DTYPES[itemsize], lz4.block.decompress(data[end - length : end]))

    return Codec(encode, decode)


JPEG = Codec(_to_jpeg, lambda data: _from_image(data, cv2.IMREAD_COLOR_RGB))
COLOUR = _with_shortcut(JPEG)
GREY = _with_shortcut(Codec(_to_jpeg, _from_image))
PLANES = _with_shortcut(
    Codec(  # two channels, one above the other in a grey JPEG
        lambda frame: _to_jpeg(rearrange(frame, "h w c -> (c h) w")),
        lambda data: cv2.merge(list(rearrange(_from_image(data), "(c h) w -> c h w", c=2))),
    )
)
LOSSLESS = _with_shortcut(Codec(lambda frame: cv2.imencode(".png", frame)[1].tobytes(), _from_image))


@cache
def floats(width: int) -> Codec:
    """Rows of `width` numbers."""
    return Codec(
        lambda rows: rows.astype("<f4").tobytes(),
        lambda data: np.frombuffer(data, "<f4").reshape(-1, width),
        raw=True,
    )


POINTS = floats(3)


@dataclass(frozen=True)
class EncodedFrames:
    """A clip's frames, decoded when they are asked for."""

    data: Sequence[bytes]
    codec: Codec

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, indices: int | slice | np.ndarray) -> np.ndarray:
        if isinstance(indices, int):
            return self.codec.decode(self.data[indices])
        if self.codec.raw:
            values = self.codec.decode(b"".join(self.data))
            return values.reshape(len(self), -1, values.shape[-1])[indices]
        wanted = np.arange(len(self))[indices].tolist()
        decoded = {index: self[index] for index in set(wanted)}
        return np.array([decoded[index] for index in wanted])
