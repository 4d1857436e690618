"""Reads the depth cameras' formats of MSRDailyActivity3D, G3D, NTU RGB+D and SHREC'17.

A frame without a body is NaN.
"""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.frames import check_size, frame_files, read_each, reading
from gesture_jax.formats.images import read_grey_images
from gesture_jax.formats.timing import FPS, WHOLE, Span
from gesture_jax.formats.tracks import follow

_V1_JOINTS, _V2_JOINTS, _HAND_JOINTS = 20, 25, 22
_G3D_INVALID = 65500


def read_msr_depth(path: Path) -> np.ndarray:
    """Millimetres. After three sizes, each row holds its int32 readings and then a player id for each."""
    with reading(path, "MSR depth", ValueError):
        frames, columns, rows = np.fromfile(path, "<i4", 3).tolist()
        if min(frames, columns, rows) < 1 or path.stat().st_size < 12 + 5 * frames * rows * columns:
            raise ClipError(f"{path.name} is truncated, or is not MSR depth")
        check_size(path.name, 1, rows, columns)
        row = np.dtype([("depth", "<i4", (columns,)), ("player", "u1", (columns,))])
        return np.memmap(path, row, "r", offset=12, shape=(frames, rows))["depth"]


def read_g3d_depth(
    folder: Path, numbers: range | None = None, span: Span = WHOLE, fps: float = FPS
) -> np.ndarray:
    """Millimetres, without the player index in the three low bits."""
    packed = read_grey_images(folder, numbers, span, fps).astype(np.uint16, copy=False)
    return np.where(packed < _G3D_INVALID, packed >> 3, 0)


def read_g3d_skeleton(
    folder: Path, numbers: range | None = None, span: Span = WHOLE, fps: float = FPS
) -> np.ndarray:
    return read_each(frame_files(folder, (".xml",), numbers), _g3d_frame, span, fps)


def _g3d_frame(path: Path) -> np.ndarray:
    with reading(path, "a Kinect skeleton", ElementTree.ParseError, ValueError):
        for skeleton in ElementTree.parse(path).iter("Skeleton"):
            if positions := skeleton.findall("Joints/Joint/Position"):
                values = [float(position.findtext(axis, "")) for position in positions for axis in "XYZ"]
                return np.reshape(values, (_V1_JOINTS, 3))
    return np.full((_V1_JOINTS, 3), np.nan)


class _Lines:
    """A text file of counts and rows of numbers."""

    def __init__(self, path: Path) -> None:
        text = path.read_text("utf-8-sig")
        self._lines: Iterator[list[str]] = filter(None, map(str.split, text.splitlines()))

    def fields(self) -> list[str]:
        if (fields := next(self._lines, None)) is None:
            raise ValueError("it is truncated")
        return fields

    def count(self) -> int:
        return int(self.fields()[0])

    def points(self, rows: int) -> np.ndarray:
        """The first three numbers of the next rows. Windows writes NaN as -1.#QNAN or -nan(ind)."""
        cells = [cell for _ in range(rows) for cell in self.fields()[:3]]
        if len(cells) != 3 * rows:
            raise ValueError("a row is cut short")
        return np.reshape([np.nan if "#" in cell or "(" in cell else float(cell) for cell in cells], (-1, 3))


def read_msr_skeleton(path: Path) -> np.ndarray:
    """Rows alternate between metres and screen positions. Of two bodies, the one seen first is followed."""
    with reading(path, "an MSR skeleton", ValueError):
        lines = _Lines(path)
        frames = [lines.points(lines.count())[::2].reshape(-1, _V1_JOINTS, 3) for _ in range(lines.count())]
        joints, last = np.full((len(frames), _V1_JOINTS, 3), np.nan), None
        for frame, listed in zip(joints, frames, strict=True):
            bodies = listed[np.nan_to_num(listed).any(axis=(1, 2))]
            if len(bodies):
                nearest = 0 if last is None else np.nansum((bodies - last) ** 2, axis=(1, 2)).argmin()
                frame[:] = last = bodies[nearest]
    return joints


def read_shrec_skeleton(path: Path) -> np.ndarray:
    """Metres. Each line holds one frame of a hand."""
    with reading(path, "a SHREC'17 skeleton", ValueError):
        rows = np.loadtxt(path, ndmin=2)
        check_size(path.name, len(rows))
        return rows.reshape(len(rows), _HAND_JOINTS, 3)


def read_ntu_frames(path: Path) -> list[dict[str, np.ndarray]]:
    """Each frame's bodies by tracking id. The ids stay text, because neighbouring ones are the same float."""
    with reading(path, "an NTU skeleton", ValueError):
        lines, frames = _Lines(path), list[dict[str, np.ndarray]]()
        for _ in range(lines.count()):
            frames.append({})
            for _ in range(lines.count()):
                tracking_id = lines.fields()[0]
                frames[-1][tracking_id] = lines.points(lines.count()).reshape(_V2_JOINTS, 3)
    return frames


def read_ntu_skeleton(path: Path) -> np.ndarray:
    """Two bodies, of which the first moves most, since furniture is sometimes tracked as one."""
    frames = read_ntu_frames(path)
    people = follow(frames)
    bodies = np.full((max(2, len(people)), len(frames), _V2_JOINTS, 3), np.nan)
    for body, track in zip(bodies, people, strict=False):
        body[list(track)] = list(track.values())
    return np.array(sorted(bodies, key=_movement, reverse=True)[:2])


def _movement(joints: np.ndarray) -> float:
    """The joints' squared distance from their mean places, over the frames in which they are tracked."""
    if np.isnan(joints).all():
        return -1.0
    tracked = np.ma.masked_equal(np.nan_to_num(joints), 0)
    return float((tracked.anom(axis=0).filled(0) ** 2).sum())
