"""NTU RGB+D 60 (Shahroudy, Liu, Ng and Wang, Nanyang Technological University)."""

import re
from collections import defaultdict
from typing import ClassVar

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.files import find_files
from gesture_jax.data.protocols import cross_subject, cross_view, on_classes
from gesture_jax.errors import UserError
from gesture_jax.formats.readers import READERS
from gesture_jax.formats.table import read_text
from gesture_jax.modalities.producer import Source

_HELP = (
    "NTU RGB+D is given on request at http://rose1.ntu.edu.sg/Datasets/actionRecognition.asp. Unzip it; it "
    "has S001C001P001R001A001_rgb.avi, S001C001P001R001A001.skeleton and depth folders S001C001P001R001A001/."
)
_ID = r"s\d{3}c00[1-3]p\d{3}r\d{3}a\d{3}"
_NAME = rf"({_ID})(_rgb\.avi|\.skeleton|)|(?:ntu_rgbd(?:120)?_)?samples_with_missing_skeletons\.txt"
_INPUTS = {"_rgb.avi": "video", "": "depth", ".skeleton": "skeleton"}
_TRAINING_PERFORMERS = {1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38}


class NtuRgbd(GestureBuilder):
    """NTU RGB+D 60: 40 performers, 60 actions, 3 cameras."""

    CLASSES = (
        "drink_water", "eat_meal", "brush_teeth", "brush_hair", "drop", "pick_up", "throw", "sit_down",
        "stand_up", "clap", "read", "write", "tear_up_paper", "put_on_jacket", "take_off_jacket",
        "put_on_shoe", "take_off_shoe", "put_on_glasses", "take_off_glasses", "put_on_hat", "take_off_hat",
        "cheer_up", "wave_hand", "kick_something", "reach_into_pocket", "hop", "jump_up", "phone_call",
        "play_with_phone", "type_on_keyboard", "point_to_something", "take_selfie", "check_time",
        "rub_hands", "nod_head", "shake_head", "wipe_face", "salute", "put_palms_together", "cross_hands",
        "sneeze_or_cough", "stagger", "fall_down", "headache", "chest_pain", "back_pain", "neck_pain",
        "nausea", "fan_self", "punch_other", "kick_other", "push_other", "pat_on_back", "point_at_other",
        "hug", "give_object", "touch_pocket", "shake_hands", "walk_towards", "walk_apart",
    )  # fmt: skip
    MIRRORED: ClassVar = {}
    PROTOCOLS: ClassVar = {
        "cross_view": cross_view({2, 3}),
        "cross_subject": cross_subject(_TRAINING_PERFORMERS),
        "cross_view_daily": on_classes(CLASSES[:40], cross_view({2, 3})),
    }
    CLIP_COUNT = 56_880

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        found: dict[str, dict[str, Source]] = defaultdict(dict)
        flawed: list[str] = []
        # Masked depth comes last, and so replaces the full frames where a copy has both.
        files = find_files(source, _NAME, _HELP)
        for match, path in sorted(files, key=lambda file: "mask" in file[1].parent.name.lower()):
            if not match[1]:
                flawed += re.findall(_ID, read_text(path).lower())
            elif 1 <= int(match[1][-3:]) <= len(cls.CLASSES):  # later actions are of NTU RGB+D 120
                name = _INPUTS[match[2]]
                found[match[1]][name] = Source.file(path, READERS[name])
        if not found:
            raise UserError(f"{source} holds no clips of actions 1 to 60. {_HELP}")
        for clip_id in flawed:
            if "skeleton" in found.get(clip_id, {}):
                found[clip_id]["skeleton"] = Source.unusable(
                    "it is on the official list of missing skeletons"
                )
        return [cls._clip(clip_id.upper(), inputs) for clip_id, inputs in sorted(found.items())]

    @classmethod
    def _clip(cls, clip_id: str, inputs: dict[str, Source]) -> Clip:
        _, camera, performer, _, action = map(int, re.findall(r"\d+", clip_id))
        return Clip(clip_id, cls.CLASSES[action - 1], inputs, performer, camera=camera)
