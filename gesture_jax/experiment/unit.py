"""The unit of work: one stream trained on one set of clips. Each of its results is made once and kept.

All hosts call a unit's methods together, and get the same results.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from gesture_jax.data.clip import Clip
from gesture_jax.data.dataset import Dataset
from gesture_jax.data.loader import repeats, scoring_batches, training_batches
from gesture_jax.data.mirroring import AUTO
from gesture_jax.errors import UserError
from gesture_jax.evaluation.scoring import VOTES, ClipScores
from gesture_jax.evaluation.spread_scoring import score_clips
from gesture_jax.experiment.mirroring import MirrorFinder
from gesture_jax.experiment.settings import Settings
from gesture_jax.experiment.warm_start import warm_start
from gesture_jax.recipes.recipe import Recipe
from gesture_jax.runtime import hosts
from gesture_jax.training.loop import WEIGHTS, Training, Watch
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

    def units(self, name: str, clips: Sequence[Clip]) -> dict[str, StreamTraining]:
        return {stream: StreamTraining(self, stream, name, clips) for stream in self.settings.streams}

    def mirrored(self, clips: Sequence[Clip]) -> Mapping[str, str] | None:
        """The classes that change in a mirror, for networks that train on `clips`. None: never mirror."""
        return self._find_mirrored(clips) if self.settings.data.mirror == AUTO else self.dataset.mirrored

    @cached_property
    def _find_mirrored(self) -> MirrorFinder:
        return MirrorFinder(self.dataset, self.settings.modalities)

    def mirror_pairs(self, clips: Sequence[Clip]) -> list[list[str]]:
        pairs = (self.mirrored(clips) or {}).items()
        return [[a, b] for a, b in pairs if a < b and a in self.classes and b in self.classes]

    def mirror_notes(self, clips: Sequence[Clip]) -> list[str]:
        if self.settings.data.mirror != AUTO:
            return []
        notes = []
        if pairs := "; ".join(map(" and ".join, self.mirror_pairs(clips))):
            notes.append(f"These classes are each other's mirror image, and are kept apart: {pairs}.")
        if unclear := ", ".join(name for name, twin in (self.mirrored(clips) or {}).items() if not twin):
            notes.append(
                f"In a mirror these classes look like each other, so they are learnt only from the side that "
                f"was recorded: {unclear}. Name the pairs among them with --config.data.mirror=A:B."
            )
        return notes

    def labels(self, clips: Sequence[Clip]) -> list[int]:
        index = {name: number for number, name in enumerate(self.classes)}
        return [index[clip.label] for clip in clips]


@dataclass(frozen=True)
class StreamTraining:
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

    @property
    def title(self) -> str:
        return f"{self.stream}/{self.name}"

    @property
    def steps_to_train(self) -> int:
        """None are left once it has its weights. Only the first host can tell."""
        return 0 if (self.folder / WEIGHTS).exists() or not self._usable else self._training.steps

    @cached_property
    def _usable(self) -> list[Clip]:
        return [clip for clip in self.clips if self._checksum(clip.id)]

    def _checksum(self, clip_id: str) -> str:
        return self.context.dataset.checksum(self.recipe.modality, clip_id)

    @cached_property
    def sampler(self) -> Sampler:
        context = self.context
        return self.recipe.sampler(context.settings.modalities, context.classes, context.mirrored(self.clips))

    def variables(self, watch: Watch | None = None) -> Variables:
        """The trained weights."""
        if not self._usable:
            raise UserError(f"No training clip has the {self.stream} stream. Choose other streams.")
        with self._memory_advice():
            return replace(self._training, watch=watch).weights(self.folder, self.title)

    def scores(self, name: str, ids: Sequence[str]) -> ClipScores:
        """The trained network's scores for the clips `ids`, kept under `name`.

        The file names clips by their frames, so it holds when they move and never when they change.
        """
        path, keys = self.folder / f"{name}_scores.npz", [self._checksum(clip_id) for clip_id in ids]
        if not (self._usable and any(keys)):
            return self._blank(ids)
        stored = hosts.from_first(lambda: (scores := ClipScores.load(path)) and vars(scores))
        if stored and {"", *stored["ids"]}.issuperset(keys):
            return replace(ClipScores(**stored).padded(keys), ids=ids)
        with self._memory_advice():
            scores = self.score(self.variables(), ids)
        if hosts.is_first():
            replace(scores, ids=keys).save(path)
        return scores

    def _blank(self, ids: Sequence[str]) -> ClipScores:
        zeros = np.zeros((len(ids), len(self.context.classes)), np.float32)
        return ClipScores(ids, dict.fromkeys(VOTES, zeros))

    def score(self, variables: Variables, ids: Sequence[str]) -> ClipScores:
        """The scores of any `variables`, which are not kept. A clip that lacks the stream gets zeros."""
        usable = list(filter(self._checksum, ids))
        return self._score(variables, usable).padded(ids) if usable else self._blank(ids)

    def _score(self, variables: Variables, ids: Sequence[str]) -> ClipScores:
        context, mesh = self.context, self.context.mesh
        model = self.recipe.classifier(
            context.settings.modalities, len(context.classes), context.settings.dtype
        )
        records, share = context.dataset.records(self.recipe.modality), partial(local_rows, mesh)
        batches = scoring_batches(records, self.sampler, ids, mesh.size, self._training.device_batch, share)
        title = f"scoring {self.stream}"
        with hosts.progress_bar(desc=title, total=len(ids), unit="clip", delay=5, leave=False) as bar:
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
        program = settings.program(self.stream, len(context.classes), context.mesh, len(self._usable))
        return Training(
            **vars(program),
            batches=self._batches,
            warm_start=partial(warm_start, recipe) if recipe.pretrained else None,
            profile=settings.profile,
        )

    def _batches(self, size: int, first_step: int) -> Iterator[Batch]:
        context = self.context
        labels = context.labels(self._usable)
        examples = list(zip([clip.id for clip in self._usable], labels, strict=True))
        if not context.dataset.builder.is_benchmark():
            times = repeats(labels)
            examples = [example for example in examples for _ in range(times[example[1]])]
        records, rows = context.dataset.records(self.recipe.modality), local_rows(context.mesh, size)
        return training_batches(
            records, self.sampler, examples, context.settings.seed, size, first_step, rows
        )
