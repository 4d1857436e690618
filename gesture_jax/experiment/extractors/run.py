"""The experiment that trains one extractor network: it trains, scores and reports."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from gesture_jax.data.dataset import Dataset
from gesture_jax.data.loader import random_batches
from gesture_jax.data.protocols import Fold, split_validation
from gesture_jax.errors import UserError
from gesture_jax.experiment import runner
from gesture_jax.experiment.extractors.settings import ExtractorSettings
from gesture_jax.experiment.extractors.task import Assessment
from gesture_jax.experiment.overview import data_notes
from gesture_jax.experiment.split import Split
from gesture_jax.modalities.learned.files import file_name
from gesture_jax.runtime import hosts
from gesture_jax.runtime.paths import write_text
from gesture_jax.training.loop import Training, Variables
from gesture_jax.training.progress import read_history
from gesture_jax.training.sharding import local_rows
from gesture_jax.training.step import Batch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Extractor(runner.Experiment):
    settings: ExtractorSettings

    @property
    def outputs(self) -> Sequence[str]:
        return f"model/{file_name(self.settings.extractor.model)}", "report.html", "results.json"

    @property
    def deciding(self) -> dict[str, Any]:
        return self.settings.deciding

    def check_networks(self) -> None:
        self.settings.extractor.start(self.settings.extractor.design.shapes())

    def build(self) -> tuple[Dataset, Split]:
        dataset = self.settings.build()
        return dataset, replace(Split.of(dataset, [_fold(self.settings, dataset)]), classes=())

    def complete(self, workspace: runner.Workspace) -> None:
        (workdir, mesh, dataset, split), settings = workspace, self.settings
        task, fold = settings.extractor, split.folds[0]
        log.info("%s on %d clips, on %d device(s)", task.network, len(fold.train), mesh.size)
        for note in data_notes(dataset, None):
            log.warning("Note: %s", note)
        training = _training(settings, dataset, [clip.id for clip in fold.train], mesh)
        variables = training.weights(_folder(workdir, settings), task.model)
        hosts.from_first(lambda: _finish(settings, dataset, fold, variables, workdir))


def run_extractor(settings: ExtractorSettings, workdir: str | Path) -> dict[str, Any]:
    """Runs whatever is left to do, and returns the content of `results.json`. All hosts call it together."""
    return runner.run(_Extractor(settings), workdir)


def _folder(workdir: Path, settings: ExtractorSettings) -> Path:
    return workdir / "streams" / settings.extractor.model


def _fold(settings: ExtractorSettings, dataset: Dataset) -> Fold:
    """The protocol's first fold."""
    protocol = settings.data.protocol
    folds = dataset.builder.PROTOCOLS[protocol](dataset.clips) if dataset.clips else []
    fold = folds[0] if folds else Fold("", (), ())
    if settings.validate:
        train, test = (fold.train, fold.validation) if fold.validation else split_validation(fold.train, 0)
        fold = replace(fold, train=train, test=test, stand_in="validation clips", drawn=not fold.validation)
    if not (fold.train and fold.test):
        raise UserError(
            f"The protocol {protocol} gives {len(fold.train)} clips to train on and {len(fold.test)} to "
            "score. Add the missing recordings."
        )
    return fold


def _training(settings: ExtractorSettings, dataset: Dataset, clips: Sequence[str], mesh: Mesh) -> Training:
    task, schedule = settings.extractor, settings.train.scaled(settings.batch_scale)
    draw = task.examples(dataset)
    example = draw(clips[0], np.random.default_rng(0))["input"]

    def batches(size: int, first_step: int) -> Iterator[Batch]:
        rows = local_rows(mesh, size)
        return random_batches(clips, draw, example.nbytes, settings.seed, size, first_step, rows)

    return Training(
        model=task.module(settings.dtype),
        objective=task.objective,
        example=jax.ShapeDtypeStruct(example.shape, example.dtype),
        batches=batches,
        schedule=schedule,
        steps=schedule.total_steps(len(clips)),
        seed=settings.seed,
        mesh=mesh,
        warm_start=task.start,
        profile=settings.profile,
    )


def _finish(
    settings: ExtractorSettings, dataset: Dataset, fold: Fold, variables: Variables, workdir: Path
) -> None:
    from gesture_jax.report.page import render_extractor_report  # Matplotlib is slow to import

    task = settings.extractor
    train, test = ([clip.id for clip in side] for side in (fold.train, fold.test))
    network = task.trained(variables, dataset, train)
    network.save(workdir / "model" / file_name(task.model))
    log.info("Scoring %d clips", len(test))
    scores = task.score(network, dataset, train, test)
    results = _results(settings, dataset, fold, scores)
    history = read_history(_folder(workdir, settings))
    write_text(workdir / "report.html", render_extractor_report(results, history, scores.pictures))
    write_text(workdir / "results.json", json.dumps(results, indent=2))


def _results(settings: ExtractorSettings, dataset: Dataset, fold: Fold, scores: Assessment) -> dict[str, Any]:
    task, builder = settings.extractor, dataset.builder
    if builder.SYNTHETIC:
        labels = "synthetic"
    elif task.model == "pose3d" or all("target" in clip.inputs for clip in fold.test):
        labels = "given"
    else:
        labels = "model-labelled"
    return {
        "dataset": builder.name,
        "protocol": settings.data.protocol,
        "model": task.model,
        "network": task.network,
        "labels": labels,
        "train_clips": len(fold.train),
        "test_clips": len(fold.test),
        "scored_on": fold.stand_in or "test clips",
        "partial": dataset.partial,
        "skipped": dataset.skipped,
        **scores.figures,
        "baseline": scores.baseline,
    }
