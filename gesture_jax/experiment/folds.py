"""Folds from training to fused predictions. No fold's networks or fusion see its own test labels."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from gesture_jax.data.clip import Clip
from gesture_jax.data.protocols import Fold, out_of_fold, split_validation
from gesture_jax.evaluation.fusers import DEPTH_SALIENCY
from gesture_jax.evaluation.fusion import Fusions, fit_fusions
from gesture_jax.evaluation.metrics import accuracy
from gesture_jax.evaluation.predictions import Predictions
from gesture_jax.evaluation.scoring import VOTES, scored
from gesture_jax.evaluation.svm import svm_scores
from gesture_jax.experiment.settings import Settings
from gesture_jax.experiment.split import Split
from gesture_jax.experiment.unit import Context, StreamTraining

log = logging.getLogger(__name__)

ALL_CLIPS = "all_clips"  # the name of the units that train on every clip


@dataclass(frozen=True)
class HeldOut:
    """Scores of labelled clips from networks that did not train on them: what fusion is fitted on."""

    clips: Sequence[Clip]
    scores: Float[np.ndarray, "clips streams classes"]

    @classmethod
    def join(cls, context: Context, parts: Iterable[HeldOut]) -> HeldOut:
        parts = [cls([], stacked_scores(context.units("", []), "", [])), *parts]
        clips = [clip for part in parts for clip in part.clips]
        return cls(clips, np.concatenate([part.scores for part in parts]))

    def fit(self, context: Context) -> Fusions:
        labels, subjects = np.array(context.labels(self.clips), int), [clip.subject for clip in self.clips]
        return fit_fusions(context.settings.members, self.scores, labels, context.settings.seed, subjects)


@dataclass(frozen=True)
class FoldRun:
    name: str
    validation: HeldOut
    fusions: Fusions
    units: Mapping[str, StreamTraining]  # those that scored the test clips
    predictions: Predictions

    def validation_top1(self, stream: int) -> float:
        scores = self.fusions.scores[:, stream]
        return accuracy(scores[scored(scores)], self.fusions.labels[scored(scores)])["top1"]


def _ids(clips: Sequence[Clip]) -> list[str]:
    return [clip.id for clip in clips]


def stacked_scores(units: Mapping[str, StreamTraining], name: str, ids: Sequence[str]) -> np.ndarray:
    return np.stack([unit.scores(name, ids).select(unit.recipe.vote, ids) for unit in units.values()], axis=1)


def follows_papers(settings: Settings) -> bool:
    """Whether a run makes the papers' analyses. Hand-made configs and the first release name no recipe."""
    return settings.defaults.recipe in ("paper", "")


def svm_streams(settings: Settings) -> list[str]:
    """Depth and saliency, as in paper 1; without both, any two or more streams that read a clip whole."""
    whole = [name for name, recipe in settings.streams.items() if recipe.sampling.whole_clip]
    if set(DEPTH_SALIENCY) <= set(whole):
        return list(DEPTH_SALIENCY)
    return whole if len(whole) > 1 else []


def _svm(context: Context, units: Mapping[str, StreamTraining], test: Sequence[str]) -> np.ndarray | None:
    if not (names := svm_streams(context.settings)) or not follows_papers(context.settings):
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


def _tested_units(
    context: Context, name: str, train: Sequence[Clip], given: Sequence[Clip]
) -> dict[str, StreamTraining]:
    """The last validated units serve if they may not be refitted, or have every training clip already."""
    part, (fit, _) = validation_parts(context.settings, name, train, given).popitem()
    refit = context.settings.refit and len(fit) < len(train)
    return context.units(f"{name}_refit", train) if refit else context.units(part, fit)


def _predict(
    context: Context, name: str, units: Mapping[str, StreamTraining], test: Sequence[str], validation: HeldOut
) -> FoldRun:
    fusions, scores = validation.fit(context), stacked_scores(units, "test", test)
    fused = {method: fusions.fuse(scores, method) for method in fusions.fitted}
    votes = {
        stream: {vote: unit.scores("test", test).select(vote, test) for vote in VOTES}
        for stream, unit in units.items()
    }
    chosen, svm = fused[fusions.chosen.method], _svm(context, units, test)
    predictions = Predictions(test, context.settings.members, votes, fused, chosen, svm)
    return FoldRun(name, validation, fusions, units, predictions)


def run_fold(
    context: Context, name: str, train: Sequence[Clip], test: Sequence[str], given: Sequence[Clip] = ()
) -> FoldRun:
    """Validates on the `given` clips, which no network trains on, or else on parts of `train`."""
    parts = [
        HeldOut(held, stacked_scores(context.units(part, fit), "validation", _ids(held)))
        for part, (fit, held) in validation_parts(context.settings, name, train, given).items()
    ]
    return _predict(
        context, name, _tested_units(context, name, train, given), test, HeldOut.join(context, parts)
    )


def _nested(context: Context, split: Split) -> bool:
    """Whether each fold trains further networks, on parts of its training clips, to fit its fusion.

    One stream leaves nothing to weigh, so there the test scores may calibrate the saved model. Several are
    never weighed on the other folds' scores, since those networks have trained on this fold's labels.
    """
    settings = context.settings
    if not (split.trains_on_all and settings.refit) or any(fold.validation for fold in split.folds):
        return True
    return len(settings.streams) > 1


def run_folds(context: Context, split: Split) -> list[FoldRun]:
    if _nested(context, split):
        return [run_fold(context, f.name, f.train, _ids(f.test), f.validation) for f in split.folds]
    units = {fold.name: _tested_units(context, fold.name, fold.train, ()) for fold in split.folds}
    tested = {fold.name: _test_scores(units[fold.name], fold) for fold in split.folds}
    runs = []
    for fold in split.folds:
        others = HeldOut.join(context, (part for name, part in tested.items() if name != fold.name))
        runs.append(_predict(context, fold.name, units[fold.name], _ids(fold.test), others))
    return runs


def _test_scores(units: Mapping[str, StreamTraining], fold: Fold) -> HeldOut:
    return HeldOut(fold.test, stacked_scores(units, "test", _ids(fold.test)))


def model_parts(
    context: Context, split: Split, runs: Sequence[FoldRun]
) -> tuple[Mapping[str, StreamTraining], HeldOut]:
    """The saved model's units, and the out-of-fold scores on which it is calibrated."""
    if not split.trains_on_all:
        return runs[0].units, runs[0].validation
    parts = [_test_scores(run.units, fold) for run, fold in zip(runs, split.folds, strict=True)]
    if len(runs) == 1:  # its test clips alone are few
        parts.append(runs[0].validation)
    return context.units(ALL_CLIPS, split.clips), HeldOut.join(context, parts)


def planned_units(context: Context, split: Split) -> list[StreamTraining]:
    """Every unit that `run_folds` and `model_parts` name."""
    groups = [context.units(ALL_CLIPS, split.clips)] if split.trains_on_all else []
    for fold in split.folds:
        groups.append(_tested_units(context, fold.name, fold.train, fold.validation))
        if _nested(context, split):
            parts = validation_parts(context.settings, fold.name, fold.train, fold.validation)
            groups += [context.units(part, fit) for part, (fit, _) in parts.items()]
    return list({unit.title: unit for group in groups for unit in group.values()}.values())
