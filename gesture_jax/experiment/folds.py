"""One fold from training to fused predictions. The labels of its test clips never come here."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from gesture_jax.data.clip import Clip
from gesture_jax.data.protocols import out_of_fold, split_validation
from gesture_jax.evaluation.fusers import DEPTH_SALIENCY
from gesture_jax.evaluation.fusion import Fusions, fit_fusions
from gesture_jax.evaluation.metrics import accuracy
from gesture_jax.evaluation.predictions import Predictions
from gesture_jax.evaluation.scoring import VOTES
from gesture_jax.evaluation.svm import svm_scores
from gesture_jax.experiment.settings import Settings
from gesture_jax.experiment.unit import Context, Unit

log = logging.getLogger(__name__)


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


def svm_streams(settings: Settings) -> list[str]:
    """Depth and saliency, as in paper 1; without both, any two or more streams that read a clip whole."""
    whole = [name for name, recipe in settings.streams.items() if recipe.sampling.kind != "snippets"]
    if set(DEPTH_SALIENCY) <= set(whole):
        return list(DEPTH_SALIENCY)
    return whole if len(whole) > 1 else []


def _svm(context: Context, units: Mapping[str, Unit], test: Sequence[str]) -> np.ndarray | None:
    if not (names := svm_streams(context.settings)):
        return None
    log.info("Fitting the SVM baseline on %s", "+".join(names))
    clips = units[names[0]].clips
    train_features, test_features = (
        [units[name].scores(side, ids).select("features", ids) for name in names]
        for side, ids in (("train", _ids(clips)), ("test", test))
    )
    return svm_scores(train_features, np.array(context.labels(clips)), test_features).argmax(axis=1)


def validation_parts(
    settings: Settings, name: str, train: Sequence[Clip], given: Sequence[Clip]
) -> dict[str, tuple[Sequence[Clip], Sequence[Clip]]]:
    """By the name of each unit that is validated, the clips that it fits and those held out from it."""
    if given or settings.validation_folds == 1 or not settings.refit:
        return {f"{name}_fit": (train, given) if given else split_validation(train, settings.seed)}
    parts = out_of_fold(train, settings.validation_folds)
    return {f"{name}_fit_{number}": part for number, part in enumerate(parts, 1)}


def run_fold(
    context: Context, name: str, train: Sequence[Clip], test: Sequence[str], given: Sequence[Clip] = ()
) -> FoldRun:
    """Validates on the `given` clips, which no network trains on, or else on parts of `train`."""
    settings = context.settings
    validation: list[Clip] = []
    parts = []
    for part, (fit, held) in validation_parts(settings, name, train, given).items():
        units = context.units(part, fit)
        parts.append(stacked_scores(units, "validation", _ids(held)))
        validation += held
    held_out = HeldOut(np.concatenate(parts), np.array(context.labels(validation)))
    subjects = [clip.subject for clip in validation]
    fusions = fit_fusions(settings.members, held_out.scores, held_out.labels, settings.seed, subjects)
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
