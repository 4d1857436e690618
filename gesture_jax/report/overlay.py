"""Draws the joints that a producer found on the frames in which it found them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import singledispatch

import cv2
import numpy as np
from jaxtyping import Float

from gesture_jax.errors import UserError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.hands.producer import Hands
from gesture_jax.modalities.person.joints import to_h36m
from gesture_jax.modalities.producer import Producer
from gesture_jax.modalities.target_person import EXTRACTION_SIDE, Person
from gesture_jax.transforms.keypoints import draw_skeleton
from gesture_jax.transforms.layout import Layout
from gesture_jax.transforms.spatial import Box, crop

Points = Float[np.ndarray, "time joints 2"]  # x and y in pixels; NaN where a joint is not seen
Skeletons = Sequence[tuple[Points, Layout]]

MARGIN = 1.2  # a close-up's side, over the extent of the joints
CLOSEST = 0.5  # a close-up's least side, over the frame's short side


@singledispatch
def locate(producer: Producer, joints: np.ndarray, frames: Video, whole: bool = False) -> Points:
    """Where the producer's stored `joints` lie in their `frames`, which were read at `EXTRACTION_SIDE`.

    The frames are a few from a clip, or with `whole` all of them.
    """
    return np.full((*joints.shape[:2], 2), np.nan)


@locate.register
def _hands(producer: Hands, joints: np.ndarray, frames: Video, whole: bool = False) -> Points:
    return joints[..., :2] * [EXTRACTION_SIDE, -EXTRACTION_SIDE]


@locate.register
def _body(producer: Person, joints: np.ndarray, frames: Video, whole: bool = False) -> Points:
    """A pose is in metres from the pelvis, so the body is found again, in the frames that have one."""
    from gesture_jax.modalities.person.blazepose import BlazePose  # LiteRT loads only when it is used

    points, seen = np.full((*joints.shape[:2], 2), np.nan), np.flatnonzero(~np.isnan(joints[:, 0, 0]))
    if seen.size and not producer.extractor:
        with suppress(UserError):  # nobody is found, or the networks' files are gone
            if whole:  # exactly as when the clip was built
                points[seen] = BlazePose(producer.weights, producer.skip)(frames).pixels[seen]
            else:
                for index, body in BlazePose(producer.weights, skip=False).track(frames[seen]).items():
                    points[seen[index]] = to_h36m(body.pixels[None])[0]
    return points


def whole_frame(frames: Video) -> Box:
    return Box(0, 0, *frames.shape[1:3])


def close_up(frames: Video, skeletons: Skeletons) -> Box:
    """A square around the joints that are in the picture, or the whole frame if none is."""
    size = np.array(frames.shape[2:0:-1])
    points = np.concatenate([np.empty((0, 2)), *(each.reshape(-1, 2) for each, _ in skeletons)])
    points = points[((points >= 0) & (points < size)).all(axis=1)]
    if not len(points):
        return whole_frame(frames)
    low, high = points.min(axis=0), points.max(axis=0)
    extent = (high - low).max()
    side = int(np.clip(MARGIN * extent, CLOSEST * size.min(), max(size.min(), extent))) + 1
    # The square stays inside the frame, and is centred on it where it is too large for that.
    spare = size - side
    left, top = (
        np.where(spare < 0, spare / 2, np.clip((low + high - side) / 2, 0, spare)).astype(int).tolist()
    )
    return Box(top, left, side, side)


def draw_on(frames: Video, skeletons: Skeletons, box: Box, side: int) -> Video:
    """`box` of each frame, scaled so that its longer side is `side`, with the skeletons on it."""
    scale = side / max(box.height, box.width)
    size = max(1, round(scale * box.height)), max(1, round(scale * box.width))
    pictures = crop(frames, box, size, cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    for points, layout in skeletons:
        for picture, frame in zip(pictures, points, strict=True):
            draw_skeleton(picture, (frame - (box.left, box.top)) * scale, layout)
    return pictures
