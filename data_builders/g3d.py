"""G3D (Bloom, Makris and Argyriou, Kingston University), cut into one clip for each action."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, ClassVar
from xml.etree import ElementTree

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import UNLABELLED, Clip
from gesture_jax.data.files import find_files
from gesture_jax.data.protocols import cross_subject, random_splits
from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.frames import reading
from gesture_jax.formats.images import read_images
from gesture_jax.formats.kinect import read_g3d_depth, read_g3d_skeleton
from gesture_jax.modalities.producer import Source

MARGIN = 45  # frames before an action's first peak and after its last

_HELP = (
    "G3D is at http://dipersec.kingston.ac.uk/G3D/G3D.html. Unzip its recordings and its action points; it "
    "has ActionPoints22.xml and KinectOutput22/ with the folders Colour, Depth and Skeleton."
)
_NAME = r"kinectoutput(\d+)/(colour|depth|skeleton)|actionpoints(\d+)\.xml"
_INPUTS: dict[str, tuple[str, Any]] = {
    "colour": ("video", read_images),
    "depth": ("depth", read_g3d_depth),
    "skeleton": ("skeleton", read_g3d_skeleton),
}
_SUBJECTS = {number: 1 + (number - 22) // 21 for number in range(22, 211)} | dict.fromkeys(
    range(214, 235), 10
)


class G3d(GestureBuilder):
    """G3D: 10 subjects perform 20 gaming actions 3 times."""

    CLASSES = (
        "punch_right", "punch_left", "kick_right", "kick_left", "defend", "golf_swing",
        "tennis_swing_forehand", "tennis_swing_backhand", "tennis_serve", "throw_bowling_ball",
        "aim_and_fire_gun", "walk", "run", "jump", "climb", "crouch", "steer", "wave", "flap", "clap",
    )  # fmt: skip
    MIRRORED: ClassVar = {
        "punch_right": "punch_left",
        "punch_left": "punch_right",
        "kick_right": "kick_left",
        "kick_left": "kick_right",
    }
    PROTOCOLS: ClassVar = {"cross_subject": cross_subject({1, 2, 3, 4, 5}), "random_splits": random_splits}
    CLIP_COUNT = 599  # recording 33, of bowling, was never published

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        folders: dict[int, dict[str, Path]] = defaultdict(dict)
        annotations = {}
        for match, path in find_files(source, _NAME, _HELP):
            if match[3]:
                annotations[int(match[3])] = path
            elif int(match[1]) in _SUBJECTS:
                folders[int(match[1])][match[2]] = path
        if not folders.keys() & annotations.keys():
            raise UserError(f"{source} has no recording together with its action points. {_HELP}")
        return [
            clip
            for number, recording in sorted(folders.items())
            if number in annotations
            for clip in _clips(number, recording, annotations[number])
        ]


_LABELS = {name.replace("_", ""): name for name in G3d.CLASSES}


def _clips(number: int, folders: Mapping[str, Path], annotation: Path) -> Iterator[Clip]:
    inputs = [(*_INPUTS[kind], folder) for kind, folder in folders.items()]
    try:
        actions = _cut(_read_points(annotation))
    except ClipError as error:
        yield Clip(f"seq{number}", UNLABELLED, {name: Source.unusable(str(error)) for name, *_ in inputs})
        return
    for index, (label, frames) in enumerate(actions, 1):
        sources = {name: Source.file(folder, reader, numbers=frames) for name, reader, folder in inputs}
        yield Clip(f"seq{number}_{index}_{label}", label, sources, _SUBJECTS[number])


def _read_points(path: Path) -> list[tuple[int, str]]:
    """The frame and class of each peak, in order."""
    points = []
    with reading(path, "action points", ElementTree.ParseError, ValueError):
        for action, frame, *_ in ElementTree.parse(path).iter("ActionPoint"):
            name = re.sub(r"^steer.*", "steer", (action.text or "").strip().lower())
            if name not in _LABELS:
                raise ValueError(f"there is no action {action.text!r}")
            points.append((int(frame.text or ""), _LABELS[name]))
        if not points:
            raise ValueError("it has none")
    return sorted(points)


def _cut(points: list[tuple[int, str]]) -> list[tuple[str, range]]:
    """Successive peaks of one class make a clip. It reaches MARGIN further, or halfway to its neighbour."""
    runs = [(label, [frame for frame, _ in run]) for label, run in groupby(points, lambda point: point[1])]
    halfway = [(before[-1] + after[0] + 1) // 2 for (_, before), (_, after) in pairwise(runs)]
    bounds = pairwise([0, *halfway, points[-1][0] + MARGIN + 1])
    return [
        (label, range(max(peaks[0] - MARGIN, low), min(peaks[-1] + MARGIN + 1, high)))
        for (label, peaks), (low, high) in zip(runs, bounds, strict=True)
    ]
