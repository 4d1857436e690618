"""Reads a clip's video, depth or skeleton with the reader that fits the kind of file.

Each reader cuts out a `span` before it applies the limits on a clip. `fps` is for files that have no clock.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats import kinect
from gesture_jax.formats.container import open_film
from gesture_jax.formats.frames import check_length, check_size, frame_files, reading, stride
from gesture_jax.formats.images import colour_files, grey_files, read_grey_images, read_images
from gesture_jax.formats.matlab import read_frames
from gesture_jax.formats.timing import FPS, OVERRUN, WHOLE, Span
from gesture_jax.formats.video import Video, read_grey_video, read_video, shrunk

_MAPPED = (".npy", ".bin")  # these can be far larger than memory, and are thinned like videos


def read_clip(path: Path, short_side: int | None = None, span: Span = WHOLE, fps: float = FPS) -> Video:
    """RGB frames from a video, a folder of images, or a .npy file."""
    if path.suffix.lower() == ".npy":
        frames = open_array(path)
        fits = frames.dtype == np.uint8 and frames.ndim == 4 and frames.shape[-1] == 3
        frames = _cut(path, _checked(path, frames, fits, "uint8 (time, height, width, 3)"), span, fps)
        check_length(path.name, len(frames))
        size = shrunk(frames.shape[1], frames.shape[2], short_side)[::-1]
        return np.array([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames])
    if not path.is_dir():
        return read_video(path, short_side, span)
    frames = read_images(path, short_side, span=span, fps=fps)
    check_length(path.name, len(frames))
    return frames


def read_depth(path: Path, span: Span = WHOLE, fps: float = FPS) -> np.ndarray:
    """Millimetres or 8-bit levels, from a folder of images, a .mat, .bin or .npy file, or a video."""
    if has_clock("depth", path):
        return read_grey_video(path, span)
    if path.is_dir():
        from_g3d = path.absolute().parent.name.lower().startswith("kinectoutput")
        frames = (kinect.read_g3d_depth if from_g3d else read_grey_images)(path, span=span, fps=fps)
    else:
        frames = _cut(path, _DEPTH_ARRAYS[path.suffix.lower()](path), span, fps)
    check_length(path.name, len(frames))
    return frames


def read_skeleton(path: Path, span: Span = WHOLE, fps: float = FPS, both_actors: bool = False) -> np.ndarray:
    """Joints in the file's own order, as floats of shape (time, joints, 2 to 4).

    Several people are (people, time, joints, 2 to 4). An NTU file gives that with `both_actors`.
    """
    if path.is_dir():
        return kinect.read_g3d_skeleton(path, span=span, fps=fps)
    joints = open_skeleton(path, both_actors)
    joints = _cut(path, joints.swapaxes(0, -3), span, fps).swapaxes(0, -3)
    return joints if joints.dtype.kind == "f" else joints.astype(float)


def open_skeleton(path: Path, both_actors: bool = False) -> np.ndarray:
    """Every frame of a skeleton file of any length."""
    match path.suffix.lower():
        case ".mat":
            return read_frames(path, "d_skel")
        case ".skeleton":
            actors = kinect.read_ntu_skeleton(path)
            return actors if both_actors else actors[0]
        case ".txt":
            return kinect.read_msr_skeleton(path)
        case ".npy":
            return _skeleton_array(path)
    raise ClipError(
        f"{path.name} is not a skeleton: a .mat, .skeleton, .txt or .npy file, or a folder of XML"
    )


READERS: dict[str, Callable[..., np.ndarray]] = {
    "video": read_clip,
    "depth": read_depth,
    "skeleton": read_skeleton,
}


def at_rate(read: Callable[..., np.ndarray], fps: float) -> Callable[..., np.ndarray]:
    """Any source's `read`, made to take `fps` as its file's rate if it cuts a span and knows no rate."""
    if isinstance(read, partial) and read.func in READERS.values() and "span" in read.keywords:
        return partial(read, **{"fps": fps} | read.keywords)
    return read


def has_clock(kind: str, path: Path) -> bool:
    """Whether the file is a video, which says when each of its frames was taken."""
    is_array = kind == "skeleton" or path.suffix.lower() in _DEPTH_ARRAYS
    return not (is_array or path.is_dir())


def length(kind: str, path: Path, fps: float = FPS) -> float:
    """The seconds that a recording lasts."""
    if has_clock(kind, path):
        with open_film(path) as film:  # the header may be wrong, but it says where to look for the end
            near_end = max(0.0, film.stated_length - OVERRUN)
            seconds = film.length(near_end)
        if seconds > near_end:
            return seconds
        with open_film(path) as film:
            return film.length()
    if path.is_dir():
        files = {"video": colour_files, "depth": grey_files}.get(
            kind, partial(frame_files, suffixes=[".xml"])
        )
        return len(files(path)) / fps
    if kind == "skeleton":
        return open_skeleton(path).shape[-3] / fps
    return len((_DEPTH_ARRAYS[path.suffix.lower()] if kind == "depth" else open_array)(path)) / fps


def _cut(path: Path, frames: np.ndarray, span: Span, fps: float) -> np.ndarray:
    frames = frames[span.frames(path.name, len(frames), fps)]
    check_size(path.name, *frames.shape[:3])
    if span != WHOLE:
        check_length(path.name, len(frames))
    if not len(frames):
        return frames
    return np.array(frames[:: stride(len(frames), frames[0].nbytes) if path.suffix.lower() in _MAPPED else 1])


def open_array(path: Path) -> np.ndarray:
    with reading(path, "a NumPy array", ValueError):
        return np.lib.format.open_memmap(path, "r")  # refuses pickled objects


def _depth_array(path: Path) -> np.ndarray:
    array = open_array(path)
    return _checked(path, array, array.ndim == 3, "(time, height, width)")


def _skeleton_array(path: Path) -> np.ndarray:
    array = open_array(path)
    is_video = array.ndim == 4 and array.dtype == np.uint8
    fits = array.ndim in (3, 4) and 2 <= array.shape[-1] <= 4 and not is_video
    return _checked(path, array, fits, "(time, joints, 2 to 4) or (people, time, joints, 2 to 4)")


def _checked(path: Path, array: np.ndarray, fits: bool, shape: str) -> np.ndarray:
    if array.dtype.kind not in "uif" or not fits or not array.size:
        raise ClipError(f"{path.name} holds {array.dtype} of shape {array.shape}; save numbers as {shape}")
    return array


_DEPTH_ARRAYS: dict[str, Callable[[Path], np.ndarray]] = {
    ".mat": partial(read_frames, key="d_depth"),
    ".bin": kinect.read_msr_depth,
    ".npy": _depth_array,
}
