"""One fold from training to fused predictions. The labels of its test clips never come here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from gesture_jax.data.clip import Clip
from gesture_jax.data.protocols import split_validation
from gesture_jax.evaluation.analyses import svm_baseline
from gesture_jax.evaluation.fusion import Fusions, fit_fusions
from gesture_jax.evaluation.metrics import accuracy
from gesture_jax.evaluation.predictions import Predictions
from gesture_jax.evaluation.scoring import VOTES
from gesture_jax.experiment.unit import Context, Unit


@dataclass(frozen=True)
class HeldOut:
    """Scores of labelled clips from networks that did not train on them: what fusion is fitted on."""

    scores: Float[np.ndarray, "clips streams classes"]
    labels: np.ndarray

    def top1(self, stream: int) -> float:
        return accuracy(self.scores[:, stream], self.labels)["top1"]


@dataclass(frozen=True)
class FoldRun:
    name: str
    validation: HeldOut
    fusions: Fusions
    units: Mapping[str, Unit]  # those that scored the test clips
    predictions: Predictions


def _ids(clips: Sequence[Clip]) -> list[str]:
    return [clip.id for clip in clips]


def stacked_scores(units: Mapping[str, Unit], name: str, ids: Sequence[str]) -> np.ndarray:
    if not ids:
        return np.empty((0, len(units), 0), np.float32)
    return np.stack([unit.scores(name, ids).select(unit.recipe.vote, ids) for unit in units.values()], axis=1)


def _svm(context: Context, units: Mapping[str, Unit], test: Sequence[str]) -> np.ndarray | None:
    """Paper 1's baseline on the streams that read a clip whole: in the paper, depth and saliency."""
    whole = [unit for unit in units.values() if unit.recipe.sampling.kind != "snippets"]
    if len(whole) < 2:
        return None
    clips = whole[0].clips
    train_features, test_features = (
        [unit.scores(name, ids).select("features", ids) for unit in whole]
        for name, ids in (("train", _ids(clips)), ("test", test))
    )
    return svm_baseline(train_features, np.array(context.labels(clips)), test_features)


def run_fold(
    context: Context, name: str, train: Sequence[Clip], test: Sequence[str], given: Sequence[Clip] = ()
) -> FoldRun:
    """Validates on the `given` clips, which no network trains on, or else on a part of `train`."""
    settings = context.settings
    fit, validation = (train, given) if given else split_validation(train, settings.seed)
    units = context.units(f"{name}_fit", fit)
    held_out = HeldOut(
        stacked_scores(units, "validation", _ids(validation)), np.array(context.labels(validation))
    )
    fusions = fit_fusions(settings.members, held_out.scores, held_out.labels, settings.seed)
    if settings.refit and len(fit) < len(train):
        units = context.units(f"{name}_refit", train)

    scores = stacked_scores(units, "test", test)
    fused = {method: fusion(scores) for method, fusion in fusions.fitted.items()}
    votes = {
        stream: {vote: unit.scores("test", test).select(vote, test) for vote in VOTES}
        for stream, unit in units.items()
    }
    chosen, svm = fused[fusions.chosen.method], _svm(context, units, test)
    return FoldRun(
        name, held_out, fusions, units, Predictions(test, settings.members, votes, fused, chosen, svm)
    )
