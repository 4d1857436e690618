"""Accuracy, and how sure it is."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

_Z = 1.959964  # 95% of a normal distribution lies within this many deviations


def wilson_interval(correct: int, total: int) -> list[float]:
    """The 95% confidence interval of a proportion, taking clips as independent."""
    centre = (correct + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(correct * (total - correct) / total + _Z**2 / 4) / (total + _Z**2)
    return [max(centre - reach, 0.0), min(centre + reach, 1.0)]


def top_classes(scores: Float[np.ndarray, "clips classes"], count: int) -> Int[np.ndarray, "clips count"]:
    return np.argsort(-scores, axis=1, kind="stable")[:, :count]


def accuracy(scores: Float[np.ndarray, "clips classes"], labels: Int[np.ndarray, " clips"]) -> dict[str, Any]:
    """Top-1, top-5 and mean per-class accuracy. A label beyond the scores counts as an error."""
    if not len(labels):
        return {"top1": 0.0, "top5": 0.0, "mean_class": 0.0, "top1_interval": [0.0, 1.0]}
    hits = top_classes(scores, 5) == labels[:, None]
    correct = hits[:, 0]
    return {
        "top1": float(correct.mean()),
        "top5": float(hits.any(axis=1).mean()),
        "mean_class": float(np.mean([correct[labels == label].mean() for label in np.unique(labels)])),
        "top1_interval": wilson_interval(int(correct.sum()), len(labels)),
    }


def confusion(said: np.ndarray, labels: np.ndarray, classes: int) -> Int[np.ndarray, "true said"]:
    return np.bincount(labels * classes + said, minlength=classes**2).reshape(classes, classes)


def largest_class(matrix: Int[np.ndarray, "true said"], classes: Sequence[str]) -> dict[str, Any]:
    """The accuracy of always guessing the class that has the most test clips."""
    counts = matrix.sum(axis=1)
    return {"label": classes[int(counts.argmax())], "top1": float(counts.max() / counts.sum())}


def per_class(matrix: Int[np.ndarray, "true said"], classes: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Precision is None for a class that was never predicted, and recall for one that was never tested."""
    counts = (row.tolist() for row in (matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)))
    return {
        name: {
            "test_clips": tested,
            "predicted": said,
            "precision": right / said if said else None,
            "recall": right / tested if tested else None,
        }
        for name, right, tested, said in zip(classes, *counts, strict=True)
    }


def share_right(correct: Sequence[bool]) -> dict[str, Any]:
    """The accuracy on a group of clips, which is None if the group is empty."""
    right, total = sum(correct), len(correct)
    return {
        "test_clips": total,
        "wrong": total - right,
        "top1": right / total if total else None,
        "top1_interval": wilson_interval(right, total) if total else None,
    }
