"""Draws any modality's frames as RGB pictures."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from gesture_jax.formats.video import Video
from gesture_jax.transforms.body import LAYOUTS, Layout
from gesture_jax.transforms.pixels import PIXELS
from gesture_jax.transforms.sampling import Frames
from gesture_jax.transforms.spatial import Box, crop
from gesture_jax.transforms.temporal import nearest

Picture = UInt8[np.ndarray, "height width 3"]

_SIDE_COLOURS = {"left": (0, 190, 255), "right": (255, 170, 0)}


def draw_skeleton(picture: Picture, points: Float[np.ndarray, "joints 2"], layout: Layout) -> None:
    thickness = max(1, round(min(picture.shape[:2]) / 100))
    ends = np.rint(points).astype(int).tolist()
    for name, end, parent in zip(layout.joints, ends, layout.parents, strict=True):
        colour = _SIDE_COLOURS.get(name.split("_")[0], (255, 255, 255))
        cv2.line(picture, end, ends[parent], colour, thickness, cv2.LINE_AA)


def _skeletons(joints: np.ndarray, layout: Layout, height: int) -> Video:
    front = joints[..., :2] * [1, -1]
    low, high = front.min(axis=(0, 1)), front.max(axis=(0, 1))
    points = ((front - (low + high) / 2) * 0.9 / max((high - low).max(), 1e-6) + 0.5) * height
    pictures = np.zeros((len(joints), height, height, 3), np.uint8)
    for picture, frame in zip(pictures, points, strict=True):
        draw_skeleton(picture, frame, layout)
    return pictures


def _flow_colours(flow: np.ndarray) -> Video:
    """Hue shows the direction and brightness the speed."""
    motion = (flow - 127.5) @ [1, 1j]
    brightness = np.abs(motion) / max(np.abs(motion).max(), 8)
    hsv = np.stack([np.angle(motion, deg=True) % 360 / 2, np.full(motion.shape, 255), 255 * brightness], -1)
    return np.array([cv2.cvtColor(frame, cv2.COLOR_HSV2RGB) for frame in hsv.astype(np.uint8)])


def draw_frames(frames: np.ndarray, content: str, height: int) -> Video:
    """`content` is as for a sampling: the name of a picture modality, or of a joint layout."""
    if content in LAYOUTS:
        return _skeletons(frames, LAYOUTS[content], height)
    pixels, box = PIXELS[content], Box(0, 0, *frames.shape[1:3])
    size = height, max(1, round(height * box.width / box.height))
    shown = pixels.present(crop(frames, box, size, pixels.interpolation))
    return _flow_colours(shown) if content == "flow" else np.repeat(shown, 3 // shown.shape[-1], axis=-1)


def film_strip(frames: Frames, content: str, count: int, height: int) -> Picture:
    return np.hstack(list(draw_frames(frames[nearest(len(frames), count)], content, height)))
