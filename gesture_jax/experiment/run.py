"""Build, train, score, fuse and report, in that order. Each stage goes on from what it finds on disk."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gesture_jax.data.dataset import Dataset
from gesture_jax.data.protocols import Fold
from gesture_jax.errors import UserError
from gesture_jax.evaluation.fusion import Fusion, fit_fusions, fit_sharpness
from gesture_jax.experiment import workdir as workdirs
from gesture_jax.experiment.folds import HeldOut, run_fold, stacked_scores
from gesture_jax.experiment.results import Evaluation
from gesture_jax.experiment.settings import Settings
from gesture_jax.experiment.unit import Context, Unit
from gesture_jax.experiment.warm_start import check_networks
from gesture_jax.inference.manifest import Manifest
from gesture_jax.inference.saved_model import save_model
from gesture_jax.runtime import hosts
from gesture_jax.runtime.paths import write_text
from gesture_jax.training.progress import read_history
from gesture_jax.training.sharding import make_mesh

log = logging.getLogger(__name__)

# The report shows its example clips in the first of these that the run has.
MODALITIES_BY_CLARITY = ("rgb", "person", "depth", "parts", "pose", "skeleton", "saliency", "flow")


@contextmanager
def open_experiment(
    settings: Settings, workdir: str | Path, build: Callable[[Settings], Dataset] = Settings.build
) -> Iterator[tuple[Context, list[Fold]]]:
    """Checks the settings, builds the dataset, and holds the work directory."""
    folder = workdirs.locate(workdir)
    hosts.from_first(lambda: _check(folder, settings))
    mesh = make_mesh(settings.fsdp)
    dataset = build(settings)
    folds = make_folds(settings, dataset)
    classes = dataset.classes([clip for fold in folds for clip in (*fold.train, *fold.validation)])
    with workdirs.claim(folder, settings, workdirs.data_digest(dataset, folds, classes)):
        yield Context(settings, dataset, classes, mesh, folder), folds


def run_experiment(settings: Settings, workdir: str | Path) -> dict[str, Any]:
    """Runs whatever is left to do, and returns the content of `results.json`. All hosts call it together."""
    with open_experiment(settings, workdir) as (context, folds):
        if not hosts.from_first(lambda: all((context.workdir / name).exists() for name in workdirs.OUTPUTS)):
            _run(context, folds)
        return hosts.from_first(lambda: json.loads((context.workdir / "results.json").read_bytes()))


def _run(context: Context, folds: list[Fold]) -> None:
    counts = len(context.dataset.clips), len(context.classes), context.mesh.size, hosts.count()
    log.info("%d clips of %d classes, on %d device(s) of %d host(s)", *counts)
    for name, recipe in context.settings.streams.items():
        log.info("%s: %s, from %s", name, recipe.network, recipe.started_from)
    runs = [
        run_fold(context, fold.name, fold.train, [clip.id for clip in fold.test], fold.validation)
        for fold in folds
    ]
    evaluation = Evaluation(context, runs, folds)
    unlabelled = _label_the_rest(context.dataset, *_write_model(evaluation))
    if hosts.is_first():
        _write_results(evaluation, unlabelled)


def _check(workdir: Path, settings: Settings) -> None:
    workdirs.check(workdir, settings)
    if not (workdir / workdirs.RECORD).exists():
        check_networks(settings)


def make_folds(settings: Settings, dataset: Dataset) -> list[Fold]:
    protocol = settings.data.protocol
    folds = dataset.builder.PROTOCOLS[protocol](dataset.clips) if dataset.clips else []
    for fold in folds or [Fold("", (), ())]:
        classes = len(dataset.classes(fold.train))
        if not fold.test or classes < 2:
            raise UserError(
                f"The protocol {protocol} needs test clips, and training clips of two classes. This copy "
                f"gives {len(fold.test)} test clips and {classes} class(es). Add the missing recordings."
            )
    return folds


def _write_model(evaluation: Evaluation) -> tuple[Mapping[str, Unit], Fusion]:
    """One fold gives its own networks and fusion. After several, all clips train the model."""
    context, folds = evaluation.context, evaluation.folds
    settings, builder, mirrored = context.settings, context.dataset.builder, context.dataset.mirrored
    units, held_out, fusions = folds[0].units, folds[0].validation, folds[0].fusions
    if len(folds) > 1:
        units = context.units("all_clips", context.dataset.clips)
        pooled = evaluation.pooled
        held_out = HeldOut(np.stack(list(pooled.streams.values()), axis=1), evaluation.labels(pooled.ids))
        subjects = [clip.subject for split in evaluation.splits for clip in split.test]
        fusions = fit_fusions(settings.members, held_out.scores, held_out.labels, settings.seed, subjects)
    manifest = Manifest(
        dataset=builder.name,
        synthetic=builder.SYNTHETIC,
        classes=tuple(context.classes),
        mirrored=None if mirrored is None else dict(mirrored),
        dtype=settings.dtype,
        modalities=settings.modalities,
        streams={name: recipe.stream for name, recipe in settings.streams.items()},
        fusion=fusions.chosen.method,
        sharpness={
            name: fit_sharpness(held_out.scores[:, index], held_out.labels)
            for index, name in enumerate(settings.streams)
        },
    )
    weights = {name: unit.variables() for name, unit in units.items()}
    if hosts.is_first():
        save_model(context.workdir / "model", manifest, weights, fusions.chosen.variables)
    return units, fusions.chosen


def _label_the_rest(dataset: Dataset, units: Mapping[str, Unit], fusion: Fusion) -> dict[str, np.ndarray]:
    """The saved model's log-probabilities for each unlabelled clip."""
    ids = [clip.id for clip in dataset.unlabelled]
    return dict(zip(ids, fusion(stacked_scores(units, "unlabelled", ids)), strict=True)) if ids else {}


def _write_results(evaluation: Evaluation, unlabelled: Mapping[str, np.ndarray]) -> None:
    from gesture_jax.report.page import render_report  # Matplotlib is slow to import

    context, pooled = evaluation.context, evaluation.pooled
    results = evaluation.results()
    histories = {
        name: {folder.name: read_history(folder) for folder in sorted(unit.folder.parent.glob("*/"))}
        for name, unit in evaluation.folds[0].units.items()
    }
    shown = min(context.dataset.built, key=MODALITIES_BY_CLARITY.index)
    pictures = context.settings.modalities.content(shown), context.dataset.records(shown).__getitem__
    report = render_report(results, pooled, evaluation.labels(pooled.ids), histories, *pictures)
    write_text(context.workdir / "predictions.csv", evaluation.predictions_csv(unlabelled))
    write_text(context.workdir / "report.html", report)
    write_text(context.workdir / "results.json", json.dumps(results, indent=2))
