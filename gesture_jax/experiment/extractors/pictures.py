"""Draws labelled frames and varies them, so that a few people in one room stand for many."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from gesture_jax.data.dataset import Dataset
from gesture_jax.modalities.learned.stages import Points, mirrored, to_box, torso_lengths
from gesture_jax.modalities.target_person import PartPixels
from gesture_jax.transforms.body import LAYOUTS, PARTS
from gesture_jax.transforms.spatial import Box, crop

MOVED = 0.5  # torso lengths; a wrist this far from its place in the first frame has left its resting place
FAVOUR = 4  # how many times likelier a frame with such a wrist is drawn
REPAINT = 0.5  # the chance that a garment gets a new colour and pattern

_JOINTS = LAYOUTS["h36m"].joints
WRISTS = [_JOINTS.index(f"{side}_wrist") for side in ("left", "right")]


def _covering(*names: str) -> np.ndarray:
    return np.array([name.endswith(names) for name in PARTS])


_TROUSERS, _HEAD, _FOREARMS = _covering("thigh", "shin"), _covering("head"), _covering("forearm")
_SHIRT = _covering("torso", "upper_arm")


class Picture(NamedTuple):
    frame: UInt8[np.ndarray, "height width 3"]
    mask: UInt8[np.ndarray, "height width"]
    joints: Float[np.ndarray, "17 2"]  # NaN where unknown


def moved_wrists(joints: Points) -> Bool[np.ndarray, "time 2"]:
    return np.linalg.norm(joints - joints[0], axis=-1)[:, WRISTS] > MOVED * torso_lengths(joints)[:, None]


class Pictures:
    """Reads a dataset that the `Labelled` producer has made."""

    def __init__(self, dataset: Dataset) -> None:
        self.frames, self.masks, self._joints = map(dataset.records, ("frames", "masks", "joints"))

    def joints(self, clip: str) -> Points:
        stored = self._joints[clip]
        points = stored[np.arange(len(stored))]
        return np.where(points[..., 2:] > 0, points[..., :2], np.nan)

    def draw(self, clip: str, rng: np.random.Generator) -> Picture:
        joints = self.joints(clip)
        odds = np.where(moved_wrists(joints).any(axis=1), FAVOUR, 1)
        chosen = rng.choice(len(joints), 1, p=odds / odds.sum())
        return Picture(self.frames[clip][chosen][0], self.masks[clip][chosen][0], joints[chosen][0])


def view(
    picture: Picture, box: Box, size: tuple[int, int], degrees: float, rng: np.random.Generator
) -> Picture:
    """`box` at `size` (height, width), turned by up to `degrees`, and mirrored half of the time."""
    frame = crop(picture.frame[None], box, size, cv2.INTER_AREA)[0]
    mask = crop(picture.mask[None], box, size, cv2.INTER_NEAREST_EXACT)[0]
    joints = to_box(picture.joints, box, size)
    height, width = size
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.triangular(-1, 0, 1) * degrees, 1)
    frame, mask = (
        cv2.warpAffine(image, turn, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        for image, flags in ((frame, cv2.INTER_LINEAR), (mask, cv2.INTER_NEAREST))
    )
    joints = joints @ turn[:, :2].T + turn[:, 2]
    if rng.random() < 0.5:
        return Picture(frame, mask, joints)
    return Picture(
        frame[:, ::-1], PartPixels().mirror(mask[None])[0], mirrored(joints) + np.array([width - 1, 0])
    )


def recolour(picture: Picture, rng: np.random.Generator) -> UInt8[np.ndarray, "height width 3"]:
    """The frame with other clothes, in another light."""
    frame, mask = picture.frame.astype(np.float32), picture.mask
    bare = rng.random() < 0.3  # the forearms
    for garment in (_SHIRT if bare else _SHIRT | _FOREARMS, _TROUSERS):
        if rng.random() < REPAINT:
            _paint(frame, garment[mask], _fabric(mask.shape, rng))
    if bare and rng.random() < REPAINT and (head := _HEAD[mask]).any():
        _paint(frame, _FOREARMS[mask], np.quantile(frame[head], 0.75, axis=0))
    frame += (frame.mean(axis=-1, keepdims=True) - frame) * rng.uniform(-0.3, 0.4)
    lit = frame * rng.uniform(0.75, 1.25) * rng.uniform(0.92, 1.08, 3) + rng.uniform(-20, 20)
    return lit.clip(0, 255).astype(np.uint8)


def _fabric(shape: tuple[int, ...], rng: np.random.Generator) -> Float[np.ndarray, "height width 3"]:
    """Mostly plain and muted; at times blotched or striped."""
    colour = rng.uniform(15, 200) + rng.normal(0, rng.uniform(0, 50), 3)
    cells = rng.integers(1, max(shape) // 2, 2)
    pattern = rng.standard_normal((*cells, 1)) + 0.4 * rng.standard_normal((*cells, 3))
    return colour + 45 * rng.random() ** 3 * cv2.resize(pattern, shape[::-1])


def _paint(frame: np.ndarray, where: np.ndarray, colour: np.ndarray) -> None:
    """Changes the mean colour and keeps half of the shading."""
    if where.any():
        cover = cv2.GaussianBlur(where.astype(np.float32), (3, 3), 0.6)[..., None]
        frame += cover * (colour - (frame + frame[where].mean(axis=0)) / 2)
