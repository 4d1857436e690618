"""The unit of work: one stream trained on one set of clips. Each of its results is made once and kept.

All hosts call a unit's methods together, and get the same results.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import jax
from jax.sharding import Mesh

from gesture_jax.data.clip import Clip
from gesture_jax.data.dataset import Dataset
from gesture_jax.data.loader import scoring_batches, training_batches
from gesture_jax.errors import UserError
from gesture_jax.evaluation.scoring import Scores
from gesture_jax.evaluation.spread_scoring import score_clips
from gesture_jax.experiment.settings import Settings
from gesture_jax.experiment.warm_start import warm_start
from gesture_jax.recipes.recipe import Recipe
from gesture_jax.runtime import hosts
from gesture_jax.training.loop import Training, Watch
from gesture_jax.training.sharding import local_rows, memory_multiple
from gesture_jax.training.step import Batch, Variables
from gesture_jax.transforms.sampler import Sampler


@dataclass(frozen=True)
class Context:
    """What all units of an experiment share."""

    settings: Settings
    dataset: Dataset
    classes: Sequence[str]
    mesh: Mesh
    workdir: Path

    def units(self, name: str, clips: Sequence[Clip]) -> dict[str, Unit]:
        return {stream: Unit(self, stream, name, clips) for stream in self.settings.streams}

    def labels(self, clips: Sequence[Clip]) -> list[int]:
        index = {name: number for number, name in enumerate(self.classes)}
        return [index[clip.label] for clip in clips]


@dataclass(frozen=True)
class Unit:
    context: Context
    stream: str
    name: str
    clips: Sequence[Clip]

    @property
    def folder(self) -> Path:
        return self.context.workdir / "streams" / self.stream / self.name

    @property
    def recipe(self) -> Recipe:
        return self.context.settings.streams[self.stream]

    @cached_property
    def sampler(self) -> Sampler:
        context = self.context
        return self.recipe.sampler(context.settings.modalities, context.classes, context.dataset.mirrored)

    def variables(self, watch: Watch | None = None) -> Variables:
        """The trained weights."""
        with self._memory_advice():
            return replace(self._training, watch=watch).weights(self.folder, f"{self.stream}/{self.name}")

    def scores(self, name: str, ids: Sequence[str]) -> Scores:
        """The trained network's scores for the clips `ids`, kept under `name`."""
        path = self.folder / f"{name}_scores.npz"
        if hosts.from_first(path.exists):
            return Scores(**hosts.from_first(lambda: vars(Scores.load(path))))
        with self._memory_advice():
            scores = self.score(self.variables(), ids)
        if hosts.is_first():
            scores.save(path)
        return scores

    def score(self, variables: Variables, ids: Sequence[str]) -> Scores:
        """The scores of any `variables`, which are not kept."""
        context, mesh = self.context, self.context.mesh
        model = self.recipe.classifier(len(context.classes), context.settings.dtype)
        records, share = context.dataset.records(self.recipe.modality), partial(local_rows, mesh)
        batches = scoring_batches(records, self.sampler, ids, mesh.size, self._training.device_batch, share)
        with hosts.progress_bar(desc=f"scoring {self.stream}", total=len(ids), unit="clip", delay=5) as bar:
            return score_clips(model, self.sampler, variables, ids, batches, mesh, bar.update)

    @contextmanager
    def _memory_advice(self) -> Iterator[None]:
        try:
            yield
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            mesh, scale = self.context.mesh, self.context.settings.batch_scale
            passes = math.ceil(2 * self._training.passes * mesh.size * memory_multiple(mesh) / scale)
            group, divisible = f"config.streams.{self.stream}", self._training.device_batch > 1
            setting = f"passes={passes}" if divisible else "remat=true"
            advice = f"Run the same command with --{group}.train.{setting}; it will resume."
            if self.recipe.train.remat and not divisible:
                advice = f"Use larger devices or config.fsdp, or lower the sizes in {group}.sampling."
            raise UserError(f"{self.stream} does not fit in the device's memory. {advice}") from error

    @cached_property
    def _training(self) -> Training:
        context, recipe, settings = self.context, self.recipe, self.context.settings
        program = settings.program(self.stream, len(context.classes), context.mesh, len(self.clips))
        return Training(
            **vars(program),
            batches=self._batches,
            warm_start=partial(warm_start, recipe) if recipe.pretrained else None,
            profile=settings.profile,
        )

    def _batches(self, size: int, first_step: int) -> Iterator[Batch]:
        context = self.context
        examples = list(zip([clip.id for clip in self.clips], context.labels(self.clips), strict=True))
        records, rows = context.dataset.records(self.recipe.modality), local_rows(context.mesh, size)
        return training_batches(
            records, self.sampler, examples, context.settings.seed, size, first_step, rows
        )
