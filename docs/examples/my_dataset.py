"""A dataset of your own: a builder that lists its clips, and a config that names the builder.

gesture-jax main --config my_dataset.py --workdir runs/signs --config.data.source=FOLDER
"""

from typing import ClassVar

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.files import find_files
from gesture_jax.data.protocols import cross_subject, fold_per_subject
from gesture_jax.experiment.config import make_config
from gesture_jax.formats.readers import read_clip, read_skeleton
from gesture_jax.modalities.producer import Source


class Signs(GestureBuilder):
    """Videos named like wave_3.mp4, after their class and subject, with their joints in wave_3.npy."""

    CLASSES = ("wave", "clap")
    MIRRORED: ClassVar = {}  # no class turns into another in a mirror
    PROTOCOLS: ClassVar = {"cross_subject": cross_subject({1, 2, 3, 4}), "each": fold_per_subject}

    @classmethod
    def find_clips(cls, source):
        clips = []
        for match, path in find_files(source, r"(wave|clap)_(\d+)\.mp4", "Signs are on the lab's drive."):
            inputs = {
                "video": Source.file(path, read_clip),
                "skeleton": Source.file(path.with_suffix(".npy"), read_skeleton),
            }
            clips.append(Clip(path.stem, match[1], inputs, subject=int(match[2])))
        return clips


def get_config(options=""):
    return make_config(
        options, builder="my_dataset.Signs", protocol="cross_subject", streams="skeleton", recipe="best"
    )
