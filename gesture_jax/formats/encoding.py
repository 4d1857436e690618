"""How frames are stored: each as its own bytes, so that a reader decodes only those that it samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from einops import rearrange


@dataclass(frozen=True)
class Codec:
    encode: Callable[[np.ndarray], bytes]
    decode: Callable[[bytes], np.ndarray]


def _to_jpeg(image: np.ndarray) -> bytes:
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def _from_image(data: bytes, mode: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
    if image is None:
        raise ValueError("a stored frame is damaged")
    return image


COLOUR = Codec(_to_jpeg, lambda data: _from_image(data, cv2.IMREAD_COLOR_RGB))
GREY = Codec(_to_jpeg, _from_image)
PLANES = Codec(  # two channels, one above the other in a grey JPEG
    lambda frame: _to_jpeg(rearrange(frame, "h w c -> (c h) w")),
    lambda data: cv2.merge(np.split(_from_image(data), 2)),
)
LOSSLESS = Codec(lambda frame: cv2.imencode(".png", frame)[1].tobytes(), _from_image)
POINTS = Codec(
    lambda points: points.astype("<f4").tobytes(), lambda data: np.frombuffer(data, "<f4").reshape(-1, 3)
)


@dataclass(frozen=True)
class EncodedFrames:
    """A clip's frames, decoded when they are asked for."""

    data: Sequence[bytes]
    codec: Codec

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        decoded = {index: self.codec.decode(self.data[index]) for index in set(indices.tolist())}
        return np.array([decoded[index] for index in indices.tolist()])
