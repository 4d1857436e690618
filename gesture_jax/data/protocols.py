"""Protocols: views over the clips' metadata that say which clips train and which test."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gesture_jax.data.clip import Clip
from gesture_jax.errors import UserError

VALIDATION_SHARE = 0.2
FOLDS = 5
TEST_SHARE = 0.2  # of a holdout
SPLIT_SEED = 0  # apart from the training seed, so that runs with different seeds are tested on the same clips


@dataclass(frozen=True)
class Fold:
    name: str
    train: Sequence[Clip]
    test: Sequence[Clip]
    validation: Sequence[Clip] = ()  # never trained on; by default they are taken from `train`
    stand_in: str = ""  # what the test clips are, where the protocol's own are absent or unlabelled
    drawn: bool = False  # the sides were drawn at random, and not given with the clips


Protocol = Callable[[Sequence[Clip]], list[Fold]]
Grouping = Callable[[Clip], Hashable]


def _partition(clips: Sequence[Clip], held_out: Callable[[Clip], bool]) -> tuple[list[Clip], list[Clip]]:
    return [clip for clip in clips if not held_out(clip)], [clip for clip in clips if held_out(clip)]


def cross_subject(train: Collection[int | str]) -> Protocol:
    """Trains on the given subjects and tests on all others."""
    return lambda clips: [Fold("holdout", *_partition(clips, lambda clip: clip.subject not in train))]


def cross_view(train: Collection[int]) -> Protocol:
    """Trains on the given cameras and tests on all others."""
    return lambda clips: [Fold("holdout", *_partition(clips, lambda clip: clip.camera not in train))]


def on_classes(classes: Collection[str], protocol: Protocol) -> Protocol:
    return lambda clips: protocol([clip for clip in clips if clip.label in classes])


def fold_per_subject(clips: Sequence[Clip]) -> list[Fold]:
    """Tests on each subject in turn."""
    if any(clip.subject is None for clip in clips):
        raise UserError("This protocol needs every clip's subject. Give a CSV file with a subject column.")

    def fold(subject: object) -> Fold:
        return Fold(f"subject_{subject}", *_partition(clips, lambda clip: clip.subject == subject))

    return [fold(subject) for subject in sorted({clip.subject for clip in clips}, key=str)]


def _by_footage(clip: Clip) -> Hashable:
    return clip.footage


def _by_subject(clip: Clip) -> Hashable:
    return clip.footage if clip.subject is None else ("subject", clip.subject)


def _deal(clips: Sequence[Clip], count: int, grouping: Grouping) -> list[set[str]]:
    """The ids in up to `count` parts with like shares of every class. No group is divided."""
    groups = defaultdict(list)
    for index in np.random.default_rng(SPLIT_SEED).permutation(len(clips)):
        groups[grouping(clips[index])].append(clips[index])
    totals = Counter(clip.label for clip in clips)
    parts: list[tuple[set[str], Counter[str]]] = [(set(), Counter()) for _ in range(min(count, len(groups)))]
    for group in sorted(groups.values(), key=len, reverse=True):
        labels = Counter(clip.label for clip in group)
        crowding = [
            (sum(held[label] * size / totals[label] for label, size in labels.items()), len(ids))
            for ids, held in parts
        ]
        ids, held = parts[crowding.index(min(crowding))]
        ids.update(clip.id for clip in group)
        held.update(labels)
    return [ids for ids, _ in parts]


def _testing_on(name: str, clips: Sequence[Clip], ids: Collection[str]) -> Fold:
    return Fold(name, *_partition(clips, lambda clip: clip.id in ids), drawn=True)


def cross_validation(clips: Sequence[Clip], count: int = FOLDS) -> list[Fold]:
    """Stratified folds. They are by subject unless most classes were performed by only one."""
    performers = Counter(label for label, _ in {(clip.label, _by_subject(clip)) for clip in clips})
    shared = 2 * sum(count > 1 for count in performers.values()) > len(performers)
    parts = _deal(clips, count, _by_subject if shared else _by_footage)
    return [_testing_on(f"fold_{number}", clips, ids) for number, ids in enumerate(parts, 1)]


def _subject_holdouts(clips: Sequence[Clip], tries: int = 50) -> Iterator[Fold]:
    """Each takes subjects in a random order, and tests on those who bring it nearer to its share."""
    sizes, rng = list(Counter(map(_by_subject, clips)).items()), np.random.default_rng(SPLIT_SEED)
    for _ in range(tries):
        held, lacking = set(), TEST_SHARE * len(clips)
        for subject, size in (sizes[index] for index in rng.permutation(len(sizes))):
            if size < 2 * lacking:
                held.add(subject)
                lacking -= size
        yield _testing_on("", clips, {clip.id for clip in clips if _by_subject(clip) in held})


def holdout(clips: Sequence[Clip]) -> list[Fold]:
    """Tests on about a fifth of the clips: whole subjects, if some make up between a tenth and a half."""

    def faults(fold: Fold) -> tuple[float, ...]:
        share, tested = len(fold.test) / len(clips), {clip.label for clip in fold.test}
        untrained = tested - {clip.label for clip in fold.train}
        return not 0.1 <= share <= 0.5, len(untrained), max(abs(share - TEST_SHARE), 0.05), -len(tested)

    folds = cross_validation(clips)
    if any(clip.subject is not None for clip in clips):
        folds += _subject_holdouts(clips)
    fold = min(folds, key=faults)
    if faults(fold)[0]:
        fold = min((_testing_on("", clips, ids) for ids in _deal(clips, FOLDS, _by_footage)), key=faults)
    return [replace(fold, name="holdout")]


def random_splits(clips: Sequence[Clip]) -> list[Fold]:
    """Five stratified random 8:1:1 splits, whoever the subjects are. No clip is tested twice."""
    tenths = _deal(clips, 2 * FOLDS, _by_footage)
    folds = []
    for number, (test, validation) in enumerate(zip(tenths[::2], tenths[1::2], strict=False), 1):
        rest = _testing_on(f"split_{number}", clips, test)
        inner = _testing_on("", rest.train, validation)
        folds.append(replace(rest, train=inner.train, validation=inner.test))
    return folds


def given_splits(clips: Sequence[Clip]) -> list[Fold]:
    """The splits that the clips name. Without labelled test clips, the next best take their place."""
    train, validation, test = (
        [clip for clip in clips if clip.split == split] for split in ("train", "validation", "test")
    )
    if test or not train:
        return [Fold("holdout", train, test, validation)]
    if validation:
        return [Fold("holdout", train, validation, stand_in="the validation split")]
    return [replace(holdout(train)[0], stand_in="clips held out of the training split")]


def out_of_fold(clips: Sequence[Clip], count: int) -> list[tuple[list[Clip], list[Clip]]]:
    """Up to `count` divisions into clips to fit and to validate on, which hold out each clip once.

    A clip is not held out where that would leave its class with nothing to fit.
    """

    def divide(fold: Fold) -> tuple[list[Clip], list[Clip]]:
        learnt = {clip.label for clip in fold.train}
        kept = {clip.footage for clip in fold.test if clip.label not in learnt}
        held = {clip.id for clip in fold.test if clip.footage not in kept}
        return _partition(clips, lambda clip: clip.id in held)

    return [parts for parts in map(divide, cross_validation(clips, count)) if parts[1]] or [(list(clips), [])]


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
    by_class: dict[str, dict[str, None]] = defaultdict(dict)
    for index in rng.permutation(len(clips)):
        by_class[clips[index].label][clips[index].footage] = None
    footage = {
        name
        for members in by_class.values()
        for name in list(members)[1 : 1 + max(1, round(VALIDATION_SHARE * len(members)))]
    }
    footage -= {next(iter(members)) for members in by_class.values()}  # footage may show several classes
    return _partition(clips, lambda clip: clip.footage in footage)
