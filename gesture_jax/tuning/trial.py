"""One trial: an ordinary run of the first fold, up to the point where it would turn to the test clips."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gesture_jax.data.clip import Clip
from gesture_jax.data.protocols import Fold
from gesture_jax.errors import UserError
from gesture_jax.evaluation.fusers import Member
from gesture_jax.evaluation.fusion import Fusions, fit_fusions
from gesture_jax.evaluation.metrics import accuracy
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.folds import validation_parts
from gesture_jax.experiment.run import open_experiment
from gesture_jax.experiment.unit import Context, StreamTraining
from gesture_jax.experiment.workdir import deciding
from gesture_jax.runtime import hosts, paths
from gesture_jax.training.checkpoints import discard
from gesture_jax.training.step import Variables
from gesture_jax.tuning import records, sharing
from gesture_jax.tuning.records import Plan, SweepSpec, Trial
from gesture_jax.tuning.space import as_overrides

CHECKS = 4  # in the training of each network; the last is at its end


class _Pruned(Exception):
    pass


def _fuse(
    context: Context, members: tuple[Member, ...], scores: np.ndarray, clips: Sequence[Clip]
) -> Fusions:
    labels, subjects = np.array(context.labels(clips)), [clip.subject for clip in clips]
    return fit_fusions(members, scores, labels, context.settings.seed, subjects)


def _loss(unit: StreamTraining, scores: np.ndarray, clips: Sequence[Clip]) -> float:
    """Of one network, once calibrated, so that neither timid nor bold scores count against it."""
    return min(_fuse(unit.context, (Member("alone", 1.0, "mean"),), scores[:, None], clips).losses.values())


def _check_unchanged(workdir: Path, job: SweepSpec) -> None:
    """Each trial reads the config anew. An edit ends the worker, and the next one's plan names it."""
    plan = records.read(Plan, workdir / records.PLAN)
    now = deciding(load_settings(job.config, job.overrides))
    if plan and any(plan.settings.get(key, value) != value for key, value in now.items()):
        raise UserError(f"{job.config} has changed since the sweep began.")


class TrialRun:
    """All hosts call `finish` together."""

    def __init__(
        self, workdir: Path, job: SweepSpec, number: int, should_prune: Callable[[int], bool]
    ) -> None:
        self._workdir, self._job, self._should_prune = workdir, job, should_prune
        hosts.from_first(lambda: _check_unchanged(workdir, job))
        stored = hosts.from_first(lambda: records.dumps(records.read_trial(workdir, number)))
        self._trial = records.loads(Trial, stored)
        self._began = time.perf_counter() - self._trial.seconds
        self._losses: list[float] = []  # of the networks that are trained so far

    def finish(self) -> None:
        trial, job = self._trial, self._job
        if trial.state != "unfinished":
            return
        settings, listing = sharing.fitted(
            load_settings(job.config, job.overrides | as_overrides(trial.params))
        )
        folder = records.trial_folder(self._workdir, trial.number)
        with open_experiment(settings, paths.shown(folder), sharing.dataset, listing) as (context, folds):
            try:
                self._validate(context, folds[0])
                trial.state = "complete"
            except _Pruned:
                trial.state = "pruned"
        self._save()

    def fail(self, reason: str) -> None:
        self._trial.state, self._trial.reason = "failed", reason
        self._save()

    def _save(self) -> None:
        self._trial.seconds = time.perf_counter() - self._began
        if hosts.is_first():
            records.write(records.trial_file(self._workdir, self._trial.number), self._trial)

    def _validate(self, context: Context, fold: Fold) -> None:
        settings, trial = context.settings, self._trial
        parts = validation_parts(settings, fold.name, fold.train, fold.validation)
        by_stream = [
            np.concatenate(
                [
                    self._scores(StreamTraining(context, stream, name, fit), held)
                    for name, (fit, held) in parts.items()
                ]
            )
            for stream in settings.streams
        ]
        clips = [clip for _, held_out in parts.values() for clip in held_out]
        scores, labels = np.stack(by_stream, axis=1), np.array(context.labels(clips))
        fusions = _fuse(context, settings.members, scores, clips)
        if not np.isfinite(loss := fusions.losses[fusions.chosen.method]):
            raise UserError("The validation loss is not finite.")
        trial.loss, trial.top1 = loss, accuracy(fusions.chosen(scores), labels)["top1"]
        trial.streams = {
            name: accuracy(own, labels)["top1"] for name, own in zip(settings.streams, by_stream, strict=True)
        }

    def _scores(self, unit: StreamTraining, held_out: Sequence[Clip]) -> np.ndarray:
        """Trains or borrows one network, and scores the clips that it has not seen."""
        ids, vote, first = [clip.id for clip in held_out], unit.recipe.vote, CHECKS * len(self._losses)

        def watch(done: float, variables: Callable[[], Variables]) -> None:
            check = first + int(done * CHECKS)
            if check > first and check not in self._trial.checks:
                self._record(check, _loss(unit, unit.score(variables(), ids).select(vote, ids), held_out))
                if self._should_prune(check):
                    raise _Pruned

        if borrowed := hosts.from_first(lambda: sharing.borrow(self._workdir, unit, held_out)):
            self._trial.reused = list(dict.fromkeys([*self._trial.reused, unit.stream]))
        else:
            try:
                unit.variables(watch)
            except _Pruned:
                if hosts.is_first():
                    discard(unit.folder / "checkpoints")
                raise
        scores = unit.scores("validation", ids).select(vote, ids)
        if hosts.is_first() and not borrowed:
            sharing.offer(self._workdir, unit, held_out)
        self._record(first + CHECKS, loss := _loss(unit, scores, held_out))
        self._losses.append(loss)
        return scores

    def _record(self, check: int, loss: float) -> None:
        """A check is the mean over the networks so far, so that one weak stream does not end a good trial."""
        self._trial.checks[check] = float(np.mean([*self._losses, loss]))
        self._save()
