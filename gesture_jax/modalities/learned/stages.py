"""What each of the three networks makes of a clip. Scoring and extraction both go through here."""

from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, UInt8

from gesture_jax.formats.video import Video
from gesture_jax.modalities.learned.networks import SIDE_STEP, Trained
from gesture_jax.models.hourglass import read_joints
from gesture_jax.models.refinenet import resize
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.joints import Joints, mirror
from gesture_jax.transforms.spatial import Box, crop

Mask = UInt8[np.ndarray, "height width"]
Masks = UInt8[np.ndarray, "time height width"]
Points = Float[np.ndarray, "*time joints 2"]

MARGIN = 1.15  # the side of the hourglass's crop, over the person's extent
WINDOWS = 64  # in a batch of Pose_3D
THORAX = LAYOUTS["h36m"].joints.index("thorax")
mirrored = partial(mirror, layout=LAYOUTS["h36m"])


def _pictures_per_batch() -> int:
    """A CPU gains nothing from large batches, and would pay for the padding of a clip's last one."""
    return 4 if jax.default_backend() == "cpu" else 32


def _labels(logits: jax.Array) -> jax.Array:
    """At twice the input's resolution, since the logits place a border between pixels."""
    return resize(logits, (4 * logits.shape[1], 4 * logits.shape[2])).argmax(axis=-1).astype(jnp.uint8)


def segment(refinenet: Trained, video: Video) -> Masks:
    """The body parts of everyone in the picture."""
    height, width = video.shape[1:3]
    # The long side is rounded, which stretches the picture a little but lets like shapes share a program.
    scale = refinenet.design.size / min(height, width) / SIDE_STEP
    size = SIDE_STEP * max(round(height * scale), 1), SIDE_STEP * max(round(width * scale), 1)
    pictures = crop(video, Box(0, 0, height, width), size, cv2.INTER_AREA)
    labels = refinenet.map(_labels, pictures, _pictures_per_batch())
    return crop(labels, Box(0, 0, *labels.shape[1:]), (height, width), cv2.INTER_NEAREST_EXACT)


def person_box(mask: Mask) -> Box:
    left, top, width, height = cv2.boundingRect(mask)
    side = max(round(MARGIN * max(width, height)), 1)
    return Box(top + (height - side) // 2, left + (width - side) // 2, side, side)


def cut_out(frame: np.ndarray, mask: Mask, box: Box, size: int) -> UInt8[np.ndarray, "size size 3"]:
    """The person on black, as the hourglass sees them."""
    return crop(cv2.copyTo(frame, mask)[None], box, (size, size), cv2.INTER_AREA)[0]


def from_box(points: Points, box: Box, size: tuple[int, int]) -> Points:
    """From the pixels of `box`, resized to `size` (height, width), to the frame's."""
    return (points + 0.5) * (box.width / size[1], box.height / size[0]) + (box.left - 0.5, box.top - 0.5)


def to_box(points: Points, box: Box, size: tuple[int, int]) -> Points:
    return (points - (box.left - 0.5, box.top - 0.5)) * (size[1] / box.width, size[0] / box.height) - 0.5


def _last_stack(maps: jax.Array) -> tuple[jax.Array, jax.Array]:
    return read_joints(maps[:, -1])


def locate(hourglass: Trained, video: Video, masks: Masks) -> tuple[Points, Float[np.ndarray, "time joints"]]:
    """The masked person's joints in the frames' pixels, and the confidence in each."""
    size, boxes = hourglass.design.size, [person_box(mask) for mask in masks]
    pictures = np.stack([cut_out(*each, size) for each in zip(video, masks, boxes, strict=True)])
    points, confidence = hourglass.map(_last_stack, pictures, _pictures_per_batch())
    return np.stack([from_box(*each, (size, size)) for each in zip(points, boxes, strict=True)]), confidence


def hold_dropped(points: Points, seen: Bool[np.ndarray, "*time joints"]) -> Points:
    """Puts each unseen joint where it is in the nearest frame that shows it, if any does."""
    times = np.arange(seen.shape[-2])
    gaps = np.abs(times[:, None] - times)[..., None] + len(times) * ~seen[..., None, :, :]
    return np.take_along_axis(points, gaps.argmin(axis=-2)[..., None], axis=-3)


def lifter_input(points: Points) -> Points:
    """The pelvis, and the other joints relative to it. `points` are in focal lengths with y up."""
    pelvis = points[..., :1, :]
    return np.concatenate([pelvis, points[..., 1:, :] - pelvis], axis=-2, dtype=np.float32)


def placement(points: Points) -> tuple[Float[np.ndarray, " 2"], float]:
    """Where a clip's joints usually lie, and how far they spread around that."""
    centre, variance = np.median(points.mean(axis=1), axis=0), np.median(points.var(axis=1).sum(axis=-1))
    return centre, max(float(np.sqrt(variance)), 1e-6)


def windows_around(frames: np.ndarray, size: int, length: int) -> np.ndarray:
    """The frame numbers of a window around each of `frames`. A clip's ends are repeated."""
    return (frames[:, None] + np.arange(size) - size // 2).clip(0, length - 1)


def lift(pose3d: Trained, points: Points) -> Joints:
    """Consecutive frames of joints, in focal lengths with y up, as metres from the pelvis.

    Each frame's pose is the mean over the windows that hold it, and over their mirror images.
    """
    windows = windows_around(np.arange(len(points)), pose3d.design.size, len(points))
    total = np.zeros((*points.shape[:2], 3))
    for side in (np.asarray, mirrored):
        np.add.at(total, windows, side(pose3d.map(jnp.asarray, lifter_input(side(points))[windows], WINDOWS)))
    return total / (2 * np.bincount(windows.ravel())[:, None, None])


def torso_lengths(points: Points) -> Float[np.ndarray, "*time"]:
    return np.linalg.norm(points[..., THORAX, :] - points[..., 0, :], axis=-1)
