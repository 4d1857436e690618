"""A small synthetic dataset, and a config for it that trains in seconds."""

from dataclasses import replace
from typing import ClassVar

from data_builders.synthetic import Synthetic
from gesture_jax.data.protocols import cross_subject, fold_per_subject
from gesture_jax.experiment.config import make_config

NAMES = {"swipe_left": "=1+1", "swipe_right": "<script>$\\x$", "wave": "手を振る", "clap": "clap"}
TEST_CLIPS = 11


class Toy(Synthetic):
    """Subjects 1 to 5 train; 6 to 8 give a prime number of test clips. Source "wrong" mislabels those."""

    CLASSES = tuple(NAMES.values())
    MIRRORED = None
    PROTOCOLS: ClassVar = {
        "cross_subject": cross_subject(range(1, 6)),
        "one_each": cross_subject({1}),
        "folds": lambda clips: fold_per_subject([clip for clip in clips if clip.subject <= 3]),
    }

    @classmethod
    def find_clips(cls, source):
        clips = [clip for clip in Synthetic.find_clips("") if clip.label in NAMES and clip.subject <= 8][:-1]
        wrong = source == "wrong"
        return [
            replace(clip, label="clap" if wrong and clip.subject > 5 else NAMES[clip.label]) for clip in clips
        ]


def get_config(options=""):
    config = make_config(
        options, builder="toy.Toy", protocol="cross_subject", streams="pose+skeleton", size="small"
    )
    for stream in config.streams.values():
        stream.train.steps, stream.train.batch_size = 100, 8
        if stream.sampling.kind in ("track", "motion"):
            stream.sampling.frames = 12
        else:
            stream.sampling.size = 32
    return config
