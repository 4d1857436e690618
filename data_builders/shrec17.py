"""SHREC'17 Track (De Smedt, Wannous, Vandeborre, Guerry, Le Saux and Filliat)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.files import find_files
from gesture_jax.data.protocols import Fold, given_splits
from gesture_jax.errors import UserError
from gesture_jax.formats.kinect import read_shrec_skeleton
from gesture_jax.formats.table import read_text
from gesture_jax.modalities.producer import Source

_HELP = (
    "SHREC'17 Track is at http://www-rech.telecom-lille.fr/shrec2017-hand/. Unpack it; it has "
    "train_gestures.txt, test_gestures.txt and gesture_1/finger_1/subject_1/essai_1/skeletons_world.txt."
)
_SKELETON = r"gesture_([1-9]|1[0-4])/finger_([12])/subject_(\d+)/essai_(\d+)/skeletons_world\.txt"
_LIST = r"(train|test)_gestures\.txt"
_GESTURES = (
    "grab", "tap", "expand", "pinch", "rotate_clockwise", "rotate_anticlockwise", "swipe_right", "swipe_left",
    "swipe_up", "swipe_down", "swipe_x", "swipe_plus", "swipe_v", "shake",
)  # fmt: skip
# Each class of the 28, with its class of the 14.
_COARSE = {f"{gesture}_{way}": gesture for gesture in _GESTURES for way in ("one_finger", "whole_hand")}

Key = tuple[int, ...]  # gesture, fingers, subject, trial


def _without_fingers(clips: Sequence[Clip]) -> list[Fold]:
    return given_splits([replace(clip, label=_COARSE[clip.label]) for clip in clips])


class Shrec17(GestureBuilder):
    """SHREC'17 Track: 22 joints of a hand that makes 14 gestures, with one finger or with all."""

    CLASSES = (*_GESTURES, *_COARSE)
    PROTOCOLS: ClassVar = {"14_gestures": _without_fingers, "28_gestures": given_splits}
    CLIP_COUNT = 2800

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        found = {tuple(map(int, m.groups())): path for m, path in find_files(source, _SKELETON, _HELP)}
        splits: dict[Key, str] = {}
        for match, path in find_files(source, _LIST, _HELP):
            for key in _read_list(path):
                if splits.setdefault(key, match[1]) != match[1]:
                    raise UserError(f"{_id(key)} is on both the training and the test list. {_HELP}")
        if unlisted := found.keys() - splits.keys():
            raise UserError(f"{found[min(unlisted)]} is on neither the training nor the test list. {_HELP}")
        labels = list(_COARSE)
        return [
            Clip(
                _id(key),
                labels[2 * key[0] + key[1] - 3],
                {"skeleton": Source.file(path, read_shrec_skeleton)},
                subject=key[2],
                split=splits[key],
            )
            for key, path in sorted(found.items())
        ]


def _id(key: Key) -> str:
    return "g{}_f{}_s{}_e{}".format(*key)


def _read_list(path: Path) -> Iterator[Key]:
    for line in read_text(path).splitlines():
        if len(numbers := re.findall(r"\d+", line)) >= 4:
            yield tuple(map(int, numbers[:4]))
