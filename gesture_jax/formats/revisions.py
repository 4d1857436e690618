"""Tells which files the first release's readers misread, so that its builds of them are not reused."""

from pathlib import Path

import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.container import open_film
from gesture_jax.formats.frames import MIN_FRAMES, frame_files
from gesture_jax.formats.images import IMAGE_SUFFIXES, colour_files, grey_files
from gesture_jax.formats.kinect import read_ntu_frames
from gesture_jax.formats.readers import has_clock, length
from gesture_jax.formats.timing import even_grid
from gesture_jax.formats.tracks import follow


def misread_by_first_release(kind: str, path: Path) -> bool:
    """Whether this input may now give other frames, or none. It reads the whole file, so ask once."""
    try:
        if has_clock(kind, path):
            return _is_irregular(path)
        if kind == "skeleton":
            return path.suffix.lower() == ".skeleton" and _ids_change(path)
        if length(kind, path, fps=1) < MIN_FRAMES:
            return True
        series = colour_files if kind == "video" else grey_files
        return path.is_dir() and series(path) != frame_files(path, IMAGE_SUFFIXES)
    except ClipError:
        return True


def _is_irregular(path: Path) -> bool:
    """Whether a video has a cover, damage, a changing size or clock, or an uneven rate."""
    with open_film(path) as film:
        if film.stream is not film.stream.container.streams.video[0] or (
            film.is_transport and not film.clock_rises()
        ):
            return True
    with open_film(path) as film:
        film.stream.codec_context.skip_frame = "NONKEY"  # the size changes only at a key frame
        times, sizes = list[float](), set[tuple[int, int]]()
        for packet in film.packets():
            if packet.stream is film.stream:
                if packet.is_corrupt:
                    return True
                sizes.update((frame.height, frame.width) for frame in packet.decode())
                times += [float((packet.pts or 0) * (packet.time_base or 0))] if packet.size else []
    if len(times) < MIN_FRAMES or len(sizes) > 1:
        return True
    gaps = np.diff(times := sorted(times))
    return bool(gaps.max() > 1.5 * np.median(gaps)) or not np.array_equal(even_grid(times), range(len(times)))


def _ids_change(path: Path) -> bool:
    frames = read_ntu_frames(path)
    owners = {id(pose): key for bodies in frames for key, pose in bodies.items()}
    people = follow(frames)
    return len(people) != len(set(owners.values())) or any(
        len({owners[id(pose)] for pose in track.values()}) > 1 for track in people
    )
