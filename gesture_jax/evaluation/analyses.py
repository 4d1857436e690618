"""Paper 1's comparisons, for whichever streams ran. They describe the test clips and decide nothing."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from gesture_jax.evaluation.fusers import DEPTH_SALIENCY, FUSERS, TWO_STREAM, UNCALIBRATED, pool_votes
from gesture_jax.evaluation.predictions import ClassScores, Predictions
from gesture_jax.evaluation.scoring import VOTES, scored

Labels = Int[np.ndarray, " clips"]


def none() -> dict[str, Any]:
    return {"voting": {}, "softmax": {}, "svm": {}, "networks": {}, "added_streams": []}


def compare(
    predictions: Predictions, labels: Labels, classes: int, voters: Sequence[str], joined: Sequence[str]
) -> dict[str, Any]:
    """All comparisons, on the clips that every stream scored. The SVM read the `joined` streams."""
    rows = np.all([scored(scores) for scores in predictions.streams.values()], axis=0)
    if not rows.any():
        return none()
    ids, votes = list(compress(predictions.ids, rows)), jax.tree.map(lambda x: x[rows], predictions.votes)
    whole, labels, svm = replace(predictions, ids=ids, votes=votes), labels[rows], predictions.svm
    return {
        "voting": voting(whole, labels, voters),
        "softmax": softmax(whole, labels),
        "svm": {} if svm is None else {"+".join(joined): float(np.mean(svm[rows] == labels))},
        "networks": networks(whole, labels),
        "added_streams": added_streams(whole, labels, classes),
    }


def _top1(scores: Any, labels: Labels) -> float:
    return float(np.mean(np.asarray(scores).argmax(axis=1) == labels))


def _fuse(predictions: Predictions, names: Collection[str], method: str = "logits") -> ClassScores:
    members = tuple(member for member in predictions.members if member.name in names)
    scores = np.stack([predictions.streams[member.name] for member in members], axis=1)
    return np.asarray(FUSERS[method](members).apply(UNCALIBRATED, scores))


def voting(predictions: Predictions, labels: Labels, voters: Sequence[str]) -> dict[str, dict[str, float]]:
    """Table 1: max against mean voting, for each stream of snippets and for all their votes together."""

    def top1(names: Sequence[str], vote: str) -> float:
        scores = np.stack([predictions.votes[name][vote] for name in names], axis=1)
        return _top1(pool_votes(scores, vote), labels)  # type: ignore[arg-type]

    groups = [[name] for name in voters] + ([list(voters)] if len(voters) > 1 else [])
    return {"+".join(names): {vote: top1(names, vote) for vote in VOTES} for names in groups}


def softmax(predictions: Predictions, labels: Labels) -> dict[str, dict[str, float]]:
    """Table 2: fixed weights without and with a softmax first, for 3DDSN and for all streams."""
    names = list(predictions.streams)
    groups = [group for group in (DEPTH_SALIENCY, names) if len(group) > 1 and set(group) <= set(names)]
    return {
        "+".join(group): {
            "without": _top1(_fuse(predictions, group, "logits"), labels),
            "with": _top1(_fuse(predictions, group, "probabilities"), labels),
        }
        for group in groups
    }


def networks(predictions: Predictions, labels: Labels) -> dict[str, float]:
    """Table 3: the paper's two networks and their fusion, whatever other streams ran beside them."""
    groups = {"2SCVN": TWO_STREAM, "3DDSN": DEPTH_SALIENCY, "2SCVN+3DDSN": TWO_STREAM + DEPTH_SALIENCY}
    return {
        title: _top1(_fuse(predictions, group, "two_level"), labels)
        for title, group in groups.items()
        if set(group) <= set(predictions.streams)
    }


def added_streams(predictions: Predictions, labels: Labels, classes: int) -> list[dict[str, Any]]:
    """Figure 5: the clips of each class that a stream fixes and breaks when it joins the others."""
    names = list(predictions.streams)
    cases = [([other for other in names if other != name], name) for name in names if len(names) > 1]
    if {"rgb_c3d", "depth"} < set(names):
        cases.insert(0, (["rgb_c3d"], "depth"))  # the paper's own pair

    def effect(base: list[str], added: str) -> dict[str, Any]:
        before, after = (_fuse(predictions, group).argmax(1) == labels for group in (base, [*base, added]))
        return {
            "base": "+".join(base),
            "added": added,
            "fixed": np.bincount(labels[after & ~before], minlength=classes).tolist(),
            "broken": np.bincount(labels[before & ~after], minlength=classes).tolist(),
        }

    return [effect(*case) for case in cases]
