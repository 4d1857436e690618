"""The experiment that trains streams: it trains, scores, fuses and reports."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from gesture_jax.data.dataset import Dataset, Listing
from gesture_jax.data.protocols import Fold
from gesture_jax.errors import UserError
from gesture_jax.evaluation.fusion import Fusions
from gesture_jax.experiment import runner
from gesture_jax.experiment import workdir as workdirs
from gesture_jax.experiment.fitting import fit_settings
from gesture_jax.experiment.folds import model_parts, planned_units, run_folds, stacked_scores
from gesture_jax.experiment.overview import data_notes, overview
from gesture_jax.experiment.results import Evaluation
from gesture_jax.experiment.settings import Settings
from gesture_jax.experiment.split import Split
from gesture_jax.experiment.unit import Context, StreamTraining
from gesture_jax.experiment.warm_start import check_networks
from gesture_jax.inference.manifest import Manifest
from gesture_jax.inference.saved_model import save_model
from gesture_jax.runtime import hosts
from gesture_jax.runtime.paths import write_text
from gesture_jax.training.progress import one_bar, read_history

log = logging.getLogger(__name__)

Build = Callable[[Settings, Listing | None], Dataset]


@dataclass(frozen=True)
class _Streams(runner.Experiment):
    settings: Settings
    build_dataset: Build
    listing: Listing | None = None

    @property
    def outputs(self) -> Sequence[str]:
        return workdirs.OUTPUTS

    @property
    def deciding(self) -> Settings:
        return self.settings

    def fitted(self, record: dict[str, Any] | None) -> Self:
        listing = self.listing or self.settings.data.list_clips()
        return replace(self, settings=fit_settings(self.settings, listing.clips, record), listing=listing)

    def check_networks(self) -> None:
        check_networks(self.settings)

    def build(self) -> tuple[Dataset, Split]:
        dataset = self.build_dataset(self.settings, self.listing)
        return dataset, Split.of(dataset, make_folds(self.settings, dataset))

    def context(self, workspace: runner.Workspace) -> Context:
        workdir, mesh, dataset, split = workspace
        return Context(self.settings, dataset, split.classes, mesh, workdir)

    def complete(self, workspace: runner.Workspace) -> None:
        context = self.context(workspace)
        _announce(context, workspace.split)
        _run(context, workspace.split)


@contextmanager
def open_experiment(
    settings: Settings, workdir: str | Path, build: Build = Settings.build, listing: Listing | None = None
) -> Iterator[tuple[Context, Sequence[Fold]]]:
    """For a caller that trains only some of a run's networks, as a sweep does."""
    with runner.opened(_Streams(settings, build, listing), workdir) as (experiment, workspace):
        yield experiment.context(workspace), workspace.split.folds


def run_experiment(settings: Settings, workdir: str | Path, build: Build = Settings.build) -> dict[str, Any]:
    """Runs whatever is left to do, and returns the content of `results.json`. All hosts call it together."""
    return runner.run(_Streams(settings, build), workdir)


def _announce(context: Context, split: Split) -> None:
    log.info("%s", overview(context.dataset, split))
    for note in [*data_notes(context.dataset, split), *context.mirror_notes(split.learnt)]:
        log.warning("Note: %s", note)
    log.info("Running on %d device(s) of %d host(s)", context.mesh.size, hosts.count())
    for name, recipe in context.settings.streams.items():
        log.info("%s: %s, from %s", name, recipe.network, recipe.started_from)


def _run(context: Context, split: Split) -> None:
    with one_bar({unit.title: unit.steps_to_train for unit in planned_units(context, split)}):
        runs = run_folds(context, split)
        units, held_out = model_parts(context, split, runs)
        fusions = held_out.fit(context) if split.trains_on_all else runs[0].fusions
        _write_model(context, units, fusions)
    unlabelled = _label_the_rest(context.dataset, units, fusions)
    if hosts.is_first():
        train_clips = len(next(iter(units.values())).clips)
        _write_results(Evaluation(context, runs, split, train_clips, bool(fusions.losses)), unlabelled)


def make_folds(settings: Settings, dataset: Dataset) -> list[Fold]:
    protocol = settings.data.protocol
    folds = dataset.builder.PROTOCOLS[protocol](dataset.clips) if dataset.clips else []
    for fold in folds or [Fold("", (), ())]:
        classes = len({clip.label for clip in fold.train})
        if not fold.test or classes < 2:
            raise UserError(
                f"The protocol {protocol} needs test clips, and training clips of two classes. This copy "
                f"gives {len(fold.test)} test clips and {classes} class(es). Add the missing recordings."
            )
    return folds


def _write_model(context: Context, units: Mapping[str, StreamTraining], fusions: Fusions) -> None:
    settings, builder = context.settings, context.dataset.builder
    mirrored = context.mirrored(next(iter(units.values())).clips)
    manifest = Manifest(
        dataset=builder.name,
        synthetic=builder.SYNTHETIC,
        classes=tuple(context.classes),
        mirrored=None if mirrored is None else dict(mirrored),
        dtype=settings.dtype,
        modalities=settings.modalities,
        streams={name: recipe.stream for name, recipe in settings.streams.items()},
        fusion=fusions.chosen.method,
        sharpness=dict(zip(settings.streams, fusions.sharpness, strict=True)),
    )
    weights = {name: unit.variables() for name, unit in units.items()}
    if hosts.is_first():
        save_model(context.workdir / "model", manifest, weights, fusions.chosen.variables)


def _label_the_rest(
    dataset: Dataset, units: Mapping[str, StreamTraining], fusions: Fusions
) -> dict[str, np.ndarray]:
    """The saved model's log-probabilities for each unlabelled clip."""
    ids = [clip.id for clip in dataset.unlabelled]
    return dict(zip(ids, fusions.fuse(stacked_scores(units, "unlabelled", ids)), strict=True)) if ids else {}


def _write_results(evaluation: Evaluation, unlabelled: Mapping[str, np.ndarray]) -> None:
    from gesture_jax.report.page import render_report  # Matplotlib is slow to import

    context, pooled = evaluation.context, evaluation.pooled
    results = evaluation.results()
    histories = {
        name: {folder.name: read_history(folder) for folder in sorted(unit.folder.parent.glob("*/"))}
        for name, unit in evaluation.folds[0].units.items()
    }
    report = render_report(results, pooled, evaluation.labels(pooled.ids), histories, context.dataset)
    write_text(context.workdir / "predictions.csv", evaluation.predictions_csv(unlabelled))
    write_text(context.workdir / "report.html", report)
    write_text(context.workdir / "results.json", json.dumps(results, indent=2))
