"""How each hand looks, as DINOv2 describes a crop of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import cv2
import numpy as np
from einops import rearrange, reduce
from jaxtyping import Bool, Float, UInt8
from pydantic import Field

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.hands.producer import Hands
from gesture_jax.modalities.producer import Inputs, Source
from gesture_jax.modalities.target_person import EXTRACTION_SIDE
from gesture_jax.transforms import temporal
from gesture_jax.transforms.modality import Features, Picture

SIDE = 112  # of a crop: 8 x 8 patches
PADDING = 1.4  # a crop's side, over that of the box around the landmarks
WIDTH = 4 * 384  # of one hand's features
BATCH = 4  # small, so that a CPU spends little on padding when hands are missing


class Crops(NamedTuple):
    seen: Bool[np.ndarray, "frames 2"]  # the left hand, then the right
    pictures: UInt8[np.ndarray, "hands side side 3"]  # one for each hand seen, frame by frame


def crop_hands(video: Video, hands: Float[np.ndarray, "time 2 21 axes"], frames: int) -> Crops:
    """The hands in `frames` of the frames that show any. Left hands are flipped, to look like right ones."""
    seen = ~np.isnan(hands).any(axis=(2, 3))
    if not seen.any():
        raise ClipError("no hand was found in the clip")
    with_hands = np.flatnonzero(seen.any(axis=1))
    chosen = with_hands[temporal.nearest(len(with_hands), frames)]
    pictures = [
        _crop(video[frame], hands[frame, side, :, :2])[:, :: 1 if side else -1]
        for frame in chosen
        for side in np.flatnonzero(seen[frame])
    ]
    return Crops(seen[chosen], np.array(pictures))


def _crop(frame: Picture, points: Float[np.ndarray, "21 2"]) -> Picture:
    """The crop is not turned, as the way in which a hand points is part of a gesture."""
    low, high = points.min(axis=0), points.max(axis=0)
    side = max(1, round(PADDING * float((high - low).max())))
    square = cv2.getRectSubPix(frame, (side, side), ((low + high) / 2).tolist())
    return cv2.resize(square, (SIDE, SIDE), interpolation=cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC)


def _pool(tokens: Float[np.ndarray, "hands 65 width"]) -> Float[np.ndarray, "hands 4*width"]:
    """The mean of each quarter of the middle 4 x 4 patches, which lie on the hand.

    The class token and the outer patches say more about the person and the room than about the hand's shape.
    """
    middle = rearrange(tokens[:, 1:], "n (h w) c -> n h w c", h=8)[:, 2:6, 2:6]
    return reduce(middle, "n (h 2) (w 2) c -> n (h w c)", "mean")


@dataclass(frozen=True)
class Handshape(Hands):
    """Each frame has the left hand's features and then the right's, with zeros for a hand not seen."""

    name = "handshape"
    uses_jax = True
    modalities: ClassVar = {"handshape": Features(2 * WIDTH, (*range(WIDTH, 2 * WIDTH), *range(WIDTH)))}  # type: ignore[dict-item]

    frames: Annotated[int, Field(ge=1, le=64)] = 8

    def load(self, inputs: Inputs) -> Crops:  # type: ignore[override]
        video = inputs["video"].read(EXTRACTION_SIDE)
        landmarks = super().load({**inputs, "video": Source(lambda _: video, "decoded")})
        return crop_hands(video, landmarks.hands, self.frames)

    def compute(self, loaded: Crops) -> dict[str, np.ndarray]:  # type: ignore[override]
        from gesture_jax.modalities.appearance.frozen import encode  # the worker processes do without JAX
        from gesture_jax.models.pretrained.encoders import DINOV2

        features = np.zeros((*loaded.seen.shape, WIDTH), np.float32)
        features[loaded.seen] = _pool(encode(DINOV2, loaded.pictures, BATCH))
        return {"handshape": features.reshape(-1, 2 * WIDTH)}

    def tracked(self, encoded: Mapping[str, Sequence[bytes]]) -> None:
        """Unknown, as only frames with a hand are kept."""
