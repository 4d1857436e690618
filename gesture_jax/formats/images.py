"""Reads a folder of images as a clip."""

from pathlib import Path

import cv2
import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.frames import check_size, frame_files, read_each, reading
from gesture_jax.formats.video import Video, shrunk

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".pgm", ".ppm")


def _read_image(path: Path, mode: int) -> np.ndarray:
    with reading(path, "an image", cv2.error):
        image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), mode)
    if image is None:
        raise ClipError(f"{path.name} is damaged, or not an image")
    check_size(path.name, 1, *image.shape[:2])
    return image


def read_images(folder: Path, short_side: int | None = None, numbers: range | None = None) -> Video:
    """Upright RGB frames whose shorter side fits `short_side`."""

    def read(path: Path) -> np.ndarray:
        image = _read_image(path, cv2.IMREAD_COLOR_RGB)
        height, width = shrunk(image.shape[0], image.shape[1], short_side)
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)

    return read_each(frame_files(folder, IMAGE_SUFFIXES, numbers), read)


def read_grey_images(folder: Path, numbers: range | None = None) -> np.ndarray:
    """Frames of one channel, with as many bits as they are stored in."""
    paths = frame_files(folder, IMAGE_SUFFIXES, numbers)
    return read_each(paths, lambda path: _read_image(path, cv2.IMREAD_ANYDEPTH))
