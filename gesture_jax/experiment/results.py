"""Compares predictions with the test labels: the content of `results.json` and `predictions.csv`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mean, mode, stdev
from typing import Any

import numpy as np

from gesture_jax.evaluation import analyses
from gesture_jax.evaluation.metrics import accuracy, confusion, largest_class, per_class, share_right
from gesture_jax.evaluation.predictions import Predictions
from gesture_jax.evaluation.scoring import scored
from gesture_jax.experiment.folds import FoldRun, follows_papers, svm_streams
from gesture_jax.experiment.overview import WELL_TRACKED, data_notes, split_in_words
from gesture_jax.experiment.split import Split
from gesture_jax.experiment.unit import Context
from gesture_jax.formats.frames import natural
from gesture_jax.formats.table import to_csv
from gesture_jax.report.published import PUBLISHED


@dataclass(frozen=True)
class Evaluation:
    context: Context
    folds: Sequence[FoldRun]
    split: Split
    train_clips: int  # of the saved model
    calibrated: bool  # whether its fusion had any clips to be fitted on

    @cached_property
    def pooled(self) -> Predictions:
        return Predictions.pool([fold.predictions for fold in self.folds])

    @cached_property
    def classes(self) -> list[str]:
        """The model's classes, then any that only test clips have."""
        tested = self.context.dataset.classes([clip for fold in self.split.folds for clip in fold.test])
        return list(dict.fromkeys([*self.context.classes, *tested]))

    def labels(self, ids: Sequence[str]) -> np.ndarray:
        index = {name: number for number, name in enumerate(self.classes)}
        labels = {clip.id: index[clip.label] for fold in self.split.folds for clip in fold.test}
        return np.array([labels[clip_id] for clip_id in ids])

    def predictions_csv(self, unlabelled: Mapping[str, np.ndarray]) -> str:
        """The test clips, then those of the `unlabelled` scores with an empty label."""
        pooled, names = self.pooled, self.classes
        labels = {clip.id: clip.label for fold in self.split.folds for clip in fold.test}
        rows = [
            (clip_id, labels.get(clip_id, ""), names[scores.argmax()], _confidence(scores))
            for clip_id, scores in (*zip(pooled.ids, pooled.fused, strict=True), *unlabelled.items())
        ]
        return to_csv(("id", "label", "predicted", "confidence"), rows)

    def results(self) -> dict[str, Any]:
        settings, dataset = self.context.settings, self.context.dataset
        folds = [{"name": fold.name, **self._accuracies(fold.predictions, [fold])} for fold in self.folds]
        pooled = self._accuracies(self.pooled, self.folds)
        if len(folds) > 1:
            for key, entry in _entries(pooled).items():
                own = [_entries(fold)[key] for fold in folds]
                top1 = [figures["top1"] for figures in own if figures.get("test_clips") != 0] or [0.0]
                entry |= {"fold_mean": mean(top1), "fold_std": stdev(top1) if len(top1) > 1 else 0.0}
        for name, recipe in settings.streams.items():
            pooled["streams"][name] |= {"network": recipe.network, "started_from": recipe.started_from}
        stand_in, details = self.split.folds[0].stand_in, self._details()
        recall = {name: each["recall"] for name, each in details["per_class"].items() if each["test_clips"]}
        tracked = sorted(dataset.tracked.items(), key=lambda item: item[::-1])
        return {
            "dataset": dataset.builder.name,
            "protocol": settings.data.protocol + (f", tested on {stand_in}" if stand_in else ""),
            "split": split_in_words(self.split),
            "synthetic": dataset.builder.SYNTHETIC,
            "partial": dataset.partial,
            "notes": self._notes(),
            "clips": dataset.size,
            "train_clips": self.train_clips,
            "unlabelled_clips": len(dataset.unlabelled),
            "skipped": dataset.skipped,
            "tracked": dataset.tracked,
            "poorly_tracked": {clip_id: share for clip_id, share in tracked if share < WELL_TRACKED},
            "classes": self.classes,
            "mirror_pairs": self.context.mirror_pairs(self.split.learnt),
            **pooled,
            "folds": folds,
            **details,
            "analyses": self._analyses() | {"per_class": recall},
            "published": PUBLISHED.get(dataset.builder.name),
        }

    def _accuracies(self, predictions: Predictions, folds: Sequence[FoldRun]) -> dict[str, Any]:
        labels = self.labels(predictions.ids)
        streams = {}
        for name, scores in predictions.streams.items():
            rows = scored(scores)
            streams[name] = accuracy(scores[rows], labels[rows]) | {"test_clips": int(rows.sum())}
        fusions = {method: accuracy(scores, labels) for method, scores in predictions.fusions.items()}
        if all(fold.fusions.losses for fold in folds):
            for index, figures in enumerate(streams.values()):
                figures["validation_top1"] = mean(fold.validation_top1(index) for fold in folds)
            for name, figures in fusions.items():
                figures["validation_loss"] = mean(fold.fusions.losses[name] for fold in folds)
        method = mode(fold.fusions.chosen.method for fold in folds)
        fused = {"method": method, **accuracy(predictions.fused, labels)}
        return {"test_clips": len(labels), "streams": streams, "fusions": fusions, "fused": fused}

    def _details(self) -> dict[str, Any]:
        """Where the fused model errs: by class, by person and by clip."""
        pooled, labels, names = self.pooled, self.labels(self.pooled.ids), self.classes
        said = pooled.fused.argmax(axis=1)
        matrix = confusion(said, labels, len(names))
        subjects = {clip.id: "" if clip.subject is None else str(clip.subject) for clip in self.split.clips}
        clips = Counter(subjects.values())
        correct: dict[str, list[bool]] = {name: [] for name in sorted(clips, key=natural)}
        for clip_id, right in zip(pooled.ids, (said == labels).tolist(), strict=True):
            correct[subjects[clip_id]].append(right)
        people = {name: {"clips": clips[name], **share_right(each)} for name, each in correct.items()}
        wrong: list[dict[str, Any]] = [
            {
                "id": pooled.ids[row],
                "subject": subjects[pooled.ids[row]],
                "label": names[labels[row]],
                "predicted": names[said[row]],
                "confidence": _confidence(pooled.fused[row]),
            }
            for row in np.flatnonzero(said != labels).tolist()
        ]
        return {
            "largest_class": largest_class(matrix, names),
            "per_class": per_class(matrix, names),
            "per_subject": people if any(people) else {},
            "wrong": sorted(wrong, key=lambda clip: (-clip["confidence"], clip["id"])),
        }

    def _analyses(self) -> dict[str, Any]:
        settings = self.context.settings
        if not follows_papers(settings):
            return analyses.none()
        voters = [name for name, recipe in settings.streams.items() if not recipe.sampling.whole_clip]
        labels = self.labels(self.pooled.ids)
        return analyses.compare(self.pooled, labels, len(self.classes), voters, svm_streams(settings))

    def _notes(self) -> list[str]:
        notes = data_notes(self.context.dataset, self.split) + self.context.mirror_notes(self.split.learnt)
        if not self.calibrated:
            notes.append("No clip with every stream could be held out, so fusion is fixed and uncalibrated.")
        if len({fold.fusions.chosen.method for fold in self.folds}) > 1:
            notes.append("Each fold chose its own fusion method; the one named is the most frequent.")
        return notes + [
            f"{name} started from {recipe.started_from}."
            for name, recipe in self.context.settings.streams.items()
            if recipe.paper_pretrained and not recipe.pretrained
        ]


def _confidence(scores: np.ndarray) -> float:
    return round(float(np.exp(scores.max())), 6)


def _entries(accuracies: dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    named = {
        (group, name): entry for group in ("streams", "fusions") for name, entry in accuracies[group].items()
    }
    return named | {("fused", ""): accuracies["fused"]}
