"""What a user should know of the clips before training: classes, subjects, the split, and notes."""

import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from gesture_jax.data.clip import Clip
from gesture_jax.data.dataset import Dataset
from gesture_jax.data.loader import repeats
from gesture_jax.data.usable import counted
from gesture_jax.experiment.split import Split
from gesture_jax.formats.frames import natural

WELL_TRACKED = 0.8  # the share of a clip's frames; a clip with fewer is named
_NAMED = 10  # clips in one note


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(list(names)[:_NAMED]) + more


def _subjects(clips: Sequence[Clip]) -> dict[str, int]:
    counts = Counter(str(clip.subject) for clip in clips if clip.subject is not None)
    return {name: counts[name] for name in sorted(counts, key=natural)}


def _by_subject(split: Split) -> bool:
    sides = [({c.subject for c in fold.train}, {c.subject for c in fold.test}) for fold in split.folds]
    return all(None not in train | test and train.isdisjoint(test) for train, test in sides)


def class_counts(dataset: Dataset, split: Split | None) -> dict[str, int]:
    clips = split.clips if split else dataset.clips
    counts = Counter(clip.label for clip in clips)
    return {name: counts[name] for name in dataset.classes(clips)}


def split_in_words(split: Split) -> str:
    fold, people = split.folds[0], _by_subject(split)
    if len(split.folds) > 1:
        tested, unseen = sum(len(fold.test) for fold in split.folds), "its subject" if people else "it"
        text = f"{tested} clips are tested in {len(split.folds)} folds, each by networks new to {unseen}."
    else:
        whose = f" of the subjects {_some(_subjects(fold.test))}" if people else ""
        chosen = "drawn by subject" if people else "drawn from every class"
        validating = f", {len(fold.validation)} validate" if fold.validation else ""
        text = (
            f"{len(fold.train)} clips train{validating} and {len(fold.test)} clips{whose} test, "
            f"{chosen if fold.drawn else 'as given'}."
        )
    return text + (f" The saved model then trains on all {len(split.clips)}." if split.trains_on_all else "")


def data_notes(dataset: Dataset, split: Split | None) -> list[str]:
    return [*_clip_notes(dataset, split), *(_split_notes(dataset, split) if split else ())]


def _clip_notes(dataset: Dataset, split: Split | None) -> Iterator[str]:
    if dataset.builder.SYNTHETIC:
        yield "The clips are synthetic. These figures say nothing about real recordings."
    yield from dataset.warnings
    if dataset.partial:
        yield (
            f"This copy is partial: {dataset.size} of {dataset.full_size} clips and "
            f"{len(class_counts(dataset, split))} of {len(dataset.all_classes)} classes have the inputs."
        )
    if skipped := {e["id"]: e["reason"] for e in dataset.skipped if e["id"] not in dataset.empty_background}:
        yield f"Clips skipped: {len(skipped)} ({_some(skipped)}). Causes: {counted(skipped.values())}."
    if empty := dataset.empty_background:
        yield (
            f"Background clips that show nobody: {len(empty)}. They need no training, "
            "since prediction finds no gesture where it finds nobody."
        )
    for modality in dataset.built:
        clips = (*dataset.clips, *dataset.unlabelled)
        if lacking := [clip.id for clip in clips if not dataset.checksum(modality, clip.id)]:
            yield f"Clips with no {modality}, left to the other streams: {len(lacking)} ({_some(lacking)})."
    shares = sorted(dataset.tracked.items(), key=lambda item: item[1])
    if poor := [f"{name} ({share:.0%})" for name, share in shares if share < WELL_TRACKED]:
        yield f"The performer was found in under {WELL_TRACKED:.0%} of the frames of {_some(poor)}."
    if count := len(dataset.unlabelled):
        yield f"Clips without a label get a row in predictions.csv, and count in no accuracy: {count}."


def _split_notes(dataset: Dataset, split: Split) -> Iterator[str]:
    if stand_in := split.folds[0].stand_in:
        yield f"There are no labelled test clips, so the figures are those of {stand_in}."
    if any(clip.subject is None for fold in split.folds for clip in (*fold.train, *fold.test)):
        yield "Subjects are unknown, so accuracy on new people may be lower."
    elif not _by_subject(split):
        yield "The same people are in training and test clips, so accuracy on new people may be lower."
    unseen: list[Clip] = []
    for fold in split.folds:
        trained = {clip.label for clip in fold.train}
        unseen += [clip for clip in fold.test if clip.label not in trained]
    if names := ", ".join(dataset.classes(unseen)):
        known = " The saved model has them, from all their clips." if split.trains_on_all else ""
        yield f"Without training clips, these classes count as errors: {names}.{known}"
    labels = [clip.label for clip in (split.clips if split.trains_on_all else split.folds[0].train)]
    rare = [label for label, times in repeats(labels).items() if times > 1]
    if rare and not dataset.builder.is_benchmark():
        yield f"These classes have few clips, which training shows more often: {_some(rare)}."


def overview(dataset: Dataset, split: Split | None) -> str:
    """All but the notes."""

    def listing(title: str, counts: Mapping[str, int]) -> str:
        text = f"{len(counts)} {title}: " + ", ".join(f"{name} ({count})" for name, count in counts.items())
        return textwrap.fill(text, 110, subsequent_indent="  ", break_on_hyphens=False)

    partial = " (partial)" if dataset.partial else ""
    subjects = _subjects(split.clips if split else dataset.clips)
    lines = [
        f"{dataset.builder.name}{partial}: {dataset.size} clips, {len(dataset.skipped)} skipped",
        listing("classes", class_counts(dataset, split)),
        listing("subjects", subjects) if subjects else "No subjects are given.",
    ]
    return "\n".join(lines + ([split_in_words(split)] if split else []))
