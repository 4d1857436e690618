"""UTD-MHAD (Chen, Jafari and Kehtarnavaz, University of Texas at Dallas)."""

from collections import defaultdict
from typing import ClassVar

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.files import find_files
from gesture_jax.data.protocols import cross_subject, fold_per_subject
from gesture_jax.formats.readers import READERS
from gesture_jax.modalities.producer import Source

_HELP = (
    "UTD-MHAD is at https://personal.utdallas.edu/~kehtar/UTD-MHAD.html. Unzip it; its files are named "
    "a1_s1_t1_color.avi, a1_s1_t1_depth.mat and a1_s1_t1_skeleton.mat."
)
_NAME = r"a([1-9]|1\d|2[0-7])_s([1-8])_t([1-4])_(color\.avi|depth\.mat|skeleton\.mat)"
_INPUTS = {"color.avi": "video", "depth.mat": "depth", "skeleton.mat": "skeleton"}


class UtdMhad(GestureBuilder):
    """UTD-MHAD: 8 subjects perform 27 actions 4 times in front of a Kinect."""

    CLASSES = (
        "swipe_left", "swipe_right", "wave", "clap", "throw", "arm_cross", "basketball_shoot", "draw_x",
        "circle_clockwise", "circle_anticlockwise", "triangle", "bowling", "boxing", "baseball_swing",
        "tennis_swing", "arm_curl", "tennis_serve", "push", "knock", "catch", "pick_up_and_throw", "jog",
        "walk", "sit_to_stand", "stand_to_sit", "lunge", "squat",
    )  # fmt: skip
    MIRRORED: ClassVar = {
        "swipe_left": "swipe_right",
        "swipe_right": "swipe_left",
        "circle_clockwise": "circle_anticlockwise",
        "circle_anticlockwise": "circle_clockwise",
    }
    PROTOCOLS: ClassVar = {"cross_subject": cross_subject({1, 3, 5, 7}), "8_fold": fold_per_subject}
    CLIP_COUNT = 861

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        takes: dict[tuple[int, ...], dict[str, Source]] = defaultdict(dict)
        for match, path in find_files(source, _NAME, _HELP):
            name = _INPUTS[match[4]]
            takes[tuple(map(int, match.groups()[:3]))][name] = Source.file(path, READERS[name])
        return [
            Clip(f"a{action}_s{subject}_t{take}", cls.CLASSES[action - 1], inputs, subject)
            for (action, subject, take), inputs in sorted(takes.items())
        ]
