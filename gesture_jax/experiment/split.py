"""Which clips train and which test, and how a work directory keeps that when the listing changes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gesture_jax.data.clip import Clip
from gesture_jax.data.dataset import Dataset
from gesture_jax.data.protocols import Fold

_SIDES = ("train", "validation", "test")

Record = dict[str, Any]  # a split as JSON, in which folds name their clips by position


@dataclass(frozen=True)
class Split:
    clips: Sequence[Clip]  # every labelled clip of the run, with the label that the protocol gives it
    folds: Sequence[Fold]
    classes: Sequence[str]  # in the order of the networks' outputs

    @classmethod
    def of(cls, dataset: Dataset, folds: Sequence[Fold]) -> Split:
        listed = {clip.id: clip for fold in folds for side in _SIDES for clip in getattr(fold, side)}
        split = cls([listed[clip.id] for clip in dataset.clips if clip.id in listed], folds, ())
        classes = dataset.classes(split.learnt)
        if not split.trains_on_all:
            return replace(split, classes=classes)
        clips = (listed.get(clip.id, clip) for clip in dataset.clips)
        return cls([clip for clip in clips if clip.label in classes], folds, classes)

    @property
    def trains_on_all(self) -> bool:
        """Whether the saved model trains on every clip. It does unless the dataset sets test clips aside."""
        return len(self.folds) > 1 or self.folds[0].drawn

    @property
    def learnt(self) -> Sequence[Clip]:
        """The clips whose labels reach the saved model."""
        return self.clips if self.trains_on_all else [*self.folds[0].train, *self.folds[0].validation]

    def to_record(self, dataset: Dataset) -> Record:
        position = {clip.id: index for index, clip in enumerate(self.clips)}
        return {
            "classes": list(self.classes),
            "mirrored": _changing(dataset.mirrored, self.classes),
            "clips": [_describe(dataset, clip) for clip in self.clips],
            "folds": [
                vars(fold) | {side: [position[clip.id] for clip in getattr(fold, side)] for side in _SIDES}
                for fold in self.folds
            ],
        }

    @classmethod
    def from_record(cls, record: Record, clips: Sequence[Clip]) -> Split:
        """`clips` stand for those of the record, in its order."""
        folds = [
            Fold(**fold | {side: [clips[index] for index in fold[side]] for side in _SIDES})
            for fold in record["folds"]
        ]
        return cls(clips, folds, record["classes"])


def _changing(mirrored: Mapping[str, str] | None, classes: Sequence[str]) -> list[int | None] | None:
    """Each class's mirror image by number, so that names do not count."""
    numbers = {name: number for number, name in enumerate(classes)}
    return None if mirrored is None else [numbers.get(mirrored.get(name, name)) for name in classes]


def _describe(dataset: Dataset, clip: Clip) -> Record:
    frames = " ".join(dataset.checksum(modality, clip.id)[:16] for modality in sorted(dataset.built))
    return {
        "id": clip.id,
        "label": clip.label,
        "subject": clip.subject,
        "split": clip.split,
        "frames": frames,
    }


def _match(before: Sequence[Record], now: Sequence[Record]) -> dict[int, int]:
    """Pairs the positions of clips with the same frames. Among copies, the most alike pair up first."""
    pairs: dict[int, int] = {}
    for keys in (("id",), ("label", "subject", "split"), ("subject", "split"), ()):
        waiting, taken = defaultdict(list), set(pairs.values())
        for index, clip in enumerate(now):
            if index not in taken:
                waiting[*(clip[key] for key in ("frames", *keys))].append(index)
        for index, clip in enumerate(before):
            if index not in pairs and (alike := waiting[*(clip[key] for key in ("frames", *keys))]):
                pairs[index] = alike.pop(0)
    return pairs


def _unmatched(before: Sequence[Record], now: Sequence[Record], pairs: Mapping[int, int]) -> Iterator[str]:
    taken = set(pairs.values())
    gone = dict.fromkeys(clip["id"] for index, clip in enumerate(before) if index not in pairs)
    new = dict.fromkeys(clip["id"] for index, clip in enumerate(now) if index not in taken)
    yield from (f"{name} has other frames" if name in new else f"{name} is gone" for name in gone)
    yield from (f"{name} is new" for name in new if name not in gone)


def _renaming(labels: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Each class's new name: the one that most of its clips now have. No two classes get the same."""
    names: dict[str, str] = {}
    counts = Counter(labels)
    for old, new in sorted(counts, key=lambda pair: (-counts[pair], pair[0] != pair[1])):
        if old not in names and new not in names.values():
            names[old] = new
    return names


def _sides(folds: Sequence[Fold]) -> dict[str, list[str]]:
    places = defaultdict(list)
    for fold in folds:
        for side in _SIDES:
            for clip in getattr(fold, side):
                places[clip.id].append(f"{fold.name}/{side}")
    return places


def carry_over(record: Record, split: Split, dataset: Dataset) -> tuple[Split, list[str]]:
    """The recorded split with today's clips in it, and the changes that its networks cannot follow.

    They can follow another order, other paths, other names of classes, and other labels of clips that only
    test. `split` is what the protocol makes of today's clips.
    """
    before, now = record["clips"], [_describe(dataset, clip) for clip in split.clips]
    pairs = _match(before, now)
    if changes := list(_unmatched(before, now, pairs)):
        return split, changes
    kept = Split.from_record(record, [split.clips[pairs[index]] for index in range(len(before))])
    learnt = {clip.id for clip in kept.learnt}
    both = list(zip(before, kept.clips, strict=True))
    names = _renaming([(old["label"], clip.label) for old, clip in both if clip.id in learnt])
    for old, clip in both:
        if clip.id in learnt and names.get(old["label"]) != clip.label:
            changes.append(f"{clip.id} was trained on as {old['label']!r} and is now {clip.label!r}")
        changes += [
            f"{clip.id} had the {key} {old[key]!r} and now has {getattr(clip, key)!r}"
            for key in ("subject", "split")
            if old[key] != getattr(clip, key)
        ]
    if changes:
        return split, changes
    kept = replace(kept, classes=[names[name] for name in kept.classes])
    if not all(fold.drawn for fold in split.folds):  # a draw depends on the clips' order
        was, places = _sides(kept.folds), _sides(split.folds)
        changes += [f"{c.id} is now on another side" for c in kept.clips if was[c.id] != places[c.id]]
    if _changing(dataset.mirrored, kept.classes) != record["mirrored"]:
        changes.append("data.mirror says something else about the classes")
    return kept, changes
