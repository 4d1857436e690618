"""The built-in synthetic dataset. It is rendered on demand, and `data.source` is its seed."""

import hashlib
from functools import partial
from itertools import product
from pathlib import Path
from typing import ClassVar

from data_builders import synthetic_scene
from data_builders.synthetic_scene import GESTURES, MIRRORED, Scene
from data_builders.synthetic_scene.inputs import READERS
from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.protocols import cross_subject
from gesture_jax.errors import UserError
from gesture_jax.modalities.producer import Source

SUBJECTS = range(1, 41)
TRAINING_SUBJECTS = range(1, 29)


def _renderer_version() -> str:
    files = sorted(Path(synthetic_scene.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class Synthetic(GestureBuilder):
    """Synthetic clips of a rendered figure: 40 subjects perform 8 gestures."""

    CLASSES = GESTURES
    MIRRORED = MIRRORED
    PROTOCOLS: ClassVar = {"cross_subject": cross_subject(TRAINING_SUBJECTS)}
    SYNTHETIC = True

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        if source and not source.isdecimal():
            raise UserError(
                f"The synthetic dataset reads no files. Its data.source is a seed, not {source!r}."
            )
        clips, version = [], _renderer_version()
        for subject, gesture in product(SUBJECTS, GESTURES):
            scene = Scene(int(source or 0), subject, gesture, take=0)
            inputs = {
                name: Source(partial(read, scene), f"{scene} {version}") for name, read in READERS.items()
            }
            clips.append(Clip(f"s{subject}_{gesture}", gesture, inputs, subject))
        return clips
