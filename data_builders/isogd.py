"""ChaLearn LAP IsoGD (Wan et al.)."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import UNLABELLED, Clip
from gesture_jax.data.files import find_files, matching, source_folder
from gesture_jax.data.protocols import given_splits
from gesture_jax.errors import UserError
from gesture_jax.formats.readers import READERS
from gesture_jax.formats.table import read_text
from gesture_jax.modalities.producer import Source

_HELP = (
    "IsoGD is given on request at http://www.cbsr.ia.ac.cn/users/jwan/database/isogd.html. Unpack it; it has "
    "train_list.txt, train/001/M_00001.avi and train/001/K_00001.avi, and the same for valid and test."
)
_VIDEO = r"(train|valid|test)/\d+/([mk])_(\d+)\.avi"
_LIST = r"(?:train|valid|test)_list\.txt"
_SPLITS = {"train": "train", "valid": "validation", "test": "test"}
_INPUTS = {"m": "video", "k": "depth"}

Key = tuple[str, int]  # numbers restart in each split


class Isogd(GestureBuilder):
    """ChaLearn LAP IsoGD: 47,933 clips of 249 gestures, in RGB and 8-bit depth."""

    CLASSES = tuple(str(number) for number in range(1, 250))
    PROTOCOLS: ClassVar = {"official": given_splits}
    CLIP_COUNT = 47_933

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        found: dict[Key, dict[str, Source]] = defaultdict(dict)
        for match, path in find_files(source, _VIDEO, _HELP):
            name = _INPUTS[match[2]]
            found[match[1], int(match[3])][name] = Source.file(path, READERS[name])
        labels: dict[Key, str] = {}
        for _, path in matching(source_folder(source, _HELP), _LIST):
            for key, label in _read_list(path):
                if labels.setdefault(key, label) != label:
                    raise UserError(f"{path} labels {_id(key)} {label}, which is {labels[key]} elsewhere.")
        if not labels.keys() & found.keys():
            raise UserError(f"{source} has no list with the labels of its videos. {_HELP}")
        # Performers are not named, but each split has its own.
        return [
            Clip(_id(key), labels.get(key, UNLABELLED), inputs, subject=key[0], split=_SPLITS[key[0]])
            for key, inputs in sorted(found.items())
        ]


def _id(key: Key) -> str:
    return f"{key[0]}_{key[1]:05d}"


def _read_list(path: Path) -> Iterator[tuple[Key, str]]:
    """The clips that a list labels. A list of nothing but zeros labels none."""
    rows = []
    for number, line in enumerate(read_text(path).lower().replace("\\", "/").splitlines(), 1):
        if match := re.search(_VIDEO, line):
            label = line.rpartition(".avi")[2].strip(" \t,;|\"'")
            rows.append((number, (match[1], int(match[3])), label))
    if all(label in ("", "0") for *_, label in rows):
        return
    for number, key, label in rows:
        if label.lstrip("0") not in Isogd.CLASSES:
            raise UserError(f"Line {number} of {path} has the label {label!r}. Labels run from 1 to 249.")
        yield key, label.lstrip("0")
