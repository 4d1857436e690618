"""MSRDailyActivity3D (Wang, Liu, Wu and Yuan)."""

from collections import defaultdict
from typing import ClassVar

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.files import find_files
from gesture_jax.data.protocols import cross_subject, random_splits
from gesture_jax.formats.readers import READERS
from gesture_jax.modalities.producer import Source

_HELP = (
    "MSRDailyActivity3D is at https://sites.google.com/view/wanqingli/data-sets/msr-dailyactivity3d. Unzip "
    "it; its files are named a01_s01_e01_rgb.avi, a01_s01_e01_depth.bin and a01_s01_e01_skeleton.txt."
)
_NAME = r"(a(?:0[1-9]|1[0-6])_s(?:0[1-9]|10)_e0[12])_(rgb\.avi|depth\.bin|skeleton\.txt)"
_INPUTS = {"rgb.avi": "video", "depth.bin": "depth", "skeleton.txt": "skeleton"}


class MsrDaily(GestureBuilder):
    """MSRDailyActivity3D: 10 subjects perform 16 activities, once sitting and once standing."""

    CLASSES = (
        "drink", "eat", "read_book", "call_cellphone", "write_on_paper", "use_laptop", "use_vacuum_cleaner",
        "cheer_up", "sit_still", "toss_paper", "play_game", "lie_down_on_sofa", "walk", "play_guitar",
        "stand_up", "sit_down",
    )  # fmt: skip
    MIRRORED: ClassVar = {}
    PROTOCOLS: ClassVar = {"cross_subject": cross_subject({1, 3, 5, 7, 9}), "random_splits": random_splits}
    CLIP_COUNT = 320

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        found: dict[str, dict[str, Source]] = defaultdict(dict)
        for match, path in find_files(source, _NAME, _HELP):
            name = _INPUTS[match[2]]
            found[match[1]][name] = Source.file(path, READERS[name])
        return [
            Clip(clip_id, cls.CLASSES[int(clip_id[1:3]) - 1], inputs, subject=int(clip_id[5:7]))
            for clip_id, inputs in sorted(found.items())
        ]
