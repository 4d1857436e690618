"""Protocols: views over the clips' metadata that say which clips train and which test."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gesture_jax.data.clip import Clip

VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Fold:
    name: str
    train: Sequence[Clip]
    test: Sequence[Clip]


Protocol = Callable[[Sequence[Clip]], list[Fold]]


def _partition(clips: Sequence[Clip], held_out: Callable[[Clip], bool]) -> tuple[list[Clip], list[Clip]]:
    return [clip for clip in clips if not held_out(clip)], [clip for clip in clips if held_out(clip)]


def cross_subject(train: Collection[int | str]) -> Protocol:
    """Trains on the given subjects and tests on all others."""
    return lambda clips: [Fold("holdout", *_partition(clips, lambda clip: clip.subject not in train))]


def fold_per_subject(clips: Sequence[Clip]) -> list[Fold]:
    """Tests on each subject in turn."""

    def fold(subject: object) -> Fold:
        return Fold(f"subject_{subject}", *_partition(clips, lambda clip: clip.subject == subject))

    return [fold(subject) for subject in sorted({clip.subject for clip in clips}, key=str)]


def split_validation(clips: Sequence[Clip], seed: int) -> tuple[list[Clip], list[Clip]]:
    """Divides training clips into those to fit and those to validate on.

    Whole subjects are held out where they are known and the others cover every class. Otherwise a share
    of each class is, and a class keeps at least one clip to fit.
    """
    rng = np.random.default_rng(seed)
    subjects = sorted({clip.subject for clip in clips}, key=str)
    if len(subjects) > 1 and None not in subjects:
        count = max(1, round(VALIDATION_SHARE * len(subjects)))
        held = {subjects[index] for index in rng.permutation(len(subjects))[:count]}
        fit, validation = _partition(clips, lambda clip: clip.subject in held)
        if {clip.label for clip in validation} <= {clip.label for clip in fit}:
            return fit, validation
    by_class = defaultdict(list)
    for index in rng.permutation(len(clips)):
        by_class[clips[index].label].append(clips[index].id)
    ids = {
        clip_id
        for members in by_class.values()
        for clip_id in members[1 : 1 + max(1, round(VALIDATION_SHARE * len(members)))]
    }
    return _partition(clips, lambda clip: clip.id in ids)
