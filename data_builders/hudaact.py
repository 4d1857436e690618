"""RGBD-HuDaAct (Ni, Wang and Moulin), from a copy converted to videos or folders of frames."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.files import find_recordings, source_folder
from gesture_jax.data.protocols import cross_subject, fold_per_subject, random_splits
from gesture_jax.errors import UserError
from gesture_jax.formats.readers import READERS
from gesture_jax.modalities.producer import Source

_HELP = (
    "RGBD-HuDaAct is given on request by its authors (Ni, Wang and Moulin). Convert its .oni files as "
    "docs/datasets.md shows, to videos or folders of frames named like S15_C13_U10_B1_rgb and "
    "S15_C13_U10_B1_depth."
)
_CODES = {
    "L": "enter_room", "E": "exit_room", "P": "phone_call", "B": "go_to_bed", "G": "get_up", "I": "sit_down",
    "T": "stand_up", "O": "mop_floor", "M": "eat_meal", "D": "put_on_jacket", "N": "take_off_jacket",
    "K": "drink_water", **dict.fromkeys(("BG", "CB", "SBG", "SCB"), "background"),
}  # fmt: skip
_ID = re.compile(rf"S\d+_C\d+_U(\d+)_({'|'.join(_CODES)})\d*(?![A-Z\d])")


class Hudaact(GestureBuilder):
    """RGBD-HuDaAct: 30 subjects perform 12 daily activities, with a thirteenth class for background."""

    CLASSES = tuple(dict.fromkeys(_CODES.values()))
    MIRRORED: ClassVar = {}
    PROTOCOLS: ClassVar = {
        "cross_subject": cross_subject(range(1, 100, 2)),
        "leave_one_subject_out": fold_per_subject,
        "random_splits": random_splits,
    }
    CLIP_COUNT = 1189

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        root = source_folder(source, _HELP)
        clips: dict[str, Clip] = {}
        paths: dict[str, dict[str, Path]] = defaultdict(dict)
        for path in find_recordings(root):
            if match := _ID.search(f"{path.parent.name}/{path.name}".upper()):
                clips[match[0]] = Clip(match[0], _CODES[match[2]], {}, subject=int(match[1]))
                other = paths[match[0]].setdefault(_input_name(path.relative_to(root)), path)
                if other != path:
                    raise UserError(f"{other} and {path} look like the same recording. Remove one. {_HELP}")
        if not clips:
            raise UserError(f"{source} holds no converted recordings. {_HELP}")
        return [
            replace(
                clip, inputs={name: Source.file(path, READERS[name]) for name, path in paths[key].items()}
            )
            for key, clip in sorted(clips.items())
        ]


def _input_name(path: Path) -> str:
    """Depth is marked by the last word of its own name or of a folder above it."""
    names = (*path.parent.parts, path.stem)
    return "depth" if any(re.search(r"(^|[\W_])depth$", name.lower()) for name in names) else "video"
