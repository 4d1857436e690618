"""Reads a clip's video, depth or skeleton with the reader that fits the kind of file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats import kinect
from gesture_jax.formats.frames import check_size, reading, stride
from gesture_jax.formats.images import read_grey_images, read_images
from gesture_jax.formats.matlab import read_frames
from gesture_jax.formats.video import Video, read_grey_video, read_video


def read_clip(path: Path, short_side: int | None = None) -> Video:
    """RGB frames from a video or a folder of images."""
    return read_images(path, short_side) if path.is_dir() else read_video(path, short_side)


def read_depth(path: Path) -> np.ndarray:
    """Millimetres or 8-bit levels, from a folder of images, a .mat, .bin or .npy file, or a video."""
    if path.is_dir():
        from_g3d = path.absolute().parent.name.lower().startswith("kinectoutput")
        return kinect.read_g3d_depth(path) if from_g3d else read_grey_images(path)
    match path.suffix.lower():
        case ".mat":
            return read_frames(path, "d_depth")
        case ".bin":
            return kinect.read_msr_depth(path)
        case ".npy":
            return _read_array(path)
    return read_grey_video(path)


def read_skeleton(path: Path) -> np.ndarray:
    """Joints in metres and in the file's own order, as (time, joints, 3)."""
    if path.is_dir():
        return kinect.read_g3d_skeleton(path)
    match path.suffix.lower():
        case ".mat":
            return read_frames(path, "d_skel")
        case ".skeleton":
            return kinect.read_ntu_skeleton(path)
        case ".txt":
            return kinect.read_msr_skeleton(path)
        case ".npy":
            return _read_array(path)
    raise ClipError(
        f"{path.name} is not a skeleton: a .mat, .skeleton, .txt or .npy file, or a folder of XML"
    )


def _read_array(path: Path) -> np.ndarray:
    with reading(path, "a NumPy array", ValueError):
        array = np.lib.format.open_memmap(path, "r")  # refuses pickled objects
    if array.dtype.kind not in "uif" or array.ndim != 3 or not array.size:
        raise ClipError(f"{path.name} holds {array.dtype} of shape {array.shape}, not numbers on three axes")
    check_size(path.name, *array.shape)
    return np.array(array[:: stride(len(array), array[0].nbytes)])


READERS: dict[str, Callable[..., np.ndarray]] = {
    "video": read_clip,
    "depth": read_depth,
    "skeleton": read_skeleton,
}
