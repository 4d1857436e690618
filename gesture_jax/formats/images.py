"""Reads a folder of images as a clip."""

from pathlib import Path

import cv2
import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.frames import check_size, frame_files, read_each, reading
from gesture_jax.formats.series import is_derived, one_series
from gesture_jax.formats.timing import FPS, WHOLE, Span
from gesture_jax.formats.video import Video, shrunk

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".pgm", ".ppm")


def _read_image(path: Path, mode: int) -> np.ndarray:
    with reading(path, "an image", cv2.error):
        image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), mode)
    if image is None:
        raise ClipError(f"{path.name} is damaged, or not an image")
    check_size(path.name, 1, *image.shape[:2])
    return image


def _has_colour(path: Path) -> bool:
    return bool(np.ptp(_read_image(path, cv2.IMREAD_COLOR), axis=-1).max() > 2)


def _has_8_bits(path: Path) -> bool:
    return _read_image(path, cv2.IMREAD_ANYDEPTH).dtype == np.uint8


def colour_files(folder: Path, numbers: range | None = None) -> list[Path]:
    """The camera's own pictures, without any flow, depth or masks that lie beside them."""
    preferences = (lambda path: not is_derived(path.stem), _has_colour, _has_8_bits)
    return one_series(frame_files(folder, IMAGE_SUFFIXES, numbers), preferences)


def grey_files(folder: Path, numbers: range | None = None) -> list[Path]:
    """The depth pictures, without any others that lie beside them."""
    preferences = (
        lambda path: "depth" in path.stem.lower(),
        lambda path: not _has_8_bits(path),
        lambda path: not _has_colour(path),
    )
    return one_series(frame_files(folder, IMAGE_SUFFIXES, numbers), preferences)


def read_images(
    folder: Path,
    short_side: int | None = None,
    numbers: range | None = None,
    span: Span = WHOLE,
    fps: float = FPS,
) -> Video:
    """Upright RGB frames whose shorter side fits `short_side`."""

    def read(path: Path) -> np.ndarray:
        image = _read_image(path, cv2.IMREAD_COLOR_RGB)
        height, width = shrunk(image.shape[0], image.shape[1], short_side)
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)

    return read_each(colour_files(folder, numbers), read, span, fps)


def read_grey_images(
    folder: Path, numbers: range | None = None, span: Span = WHOLE, fps: float = FPS
) -> np.ndarray:
    """Frames of one channel, with as many bits as they are stored in."""
    paths = grey_files(folder, numbers)
    return read_each(paths, lambda path: _read_image(path, cv2.IMREAD_ANYDEPTH), span, fps)
