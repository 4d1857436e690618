"""The unit of work: one stream trained on one set of clips. Each of its results is made once and kept."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from tqdm import tqdm

from gesture_jax.data.clip import Clip
from gesture_jax.data.dataset import Dataset
from gesture_jax.data.loader import scoring_batches, training_batches
from gesture_jax.errors import UserError
from gesture_jax.evaluation.scoring import Scores, score_clips
from gesture_jax.experiment.settings import Settings
from gesture_jax.experiment.warm_start import warm_start
from gesture_jax.formats.weights import load_tree, save_tree
from gesture_jax.recipes.recipe import Recipe
from gesture_jax.training.loop import Training, Variables
from gesture_jax.training.sharding import batch_sharding
from gesture_jax.training.step import Classification
from gesture_jax.transforms.sampler import Sampler


@dataclass(frozen=True)
class Context:
    """What all units of an experiment share."""

    settings: Settings
    dataset: Dataset
    classes: Sequence[str]
    mesh: Mesh
    workdir: Path

    def units(self, name: str, clips: Sequence[Clip]) -> dict[str, "Unit"]:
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

    def variables(self) -> Variables:
        """The trained weights."""
        path = self.folder / "weights.safetensors"
        if not path.exists():
            with self._memory_advice():
                save_tree(path, self._training().run(self.folder, f"{self.stream}/{self.name}"))
            shutil.rmtree(self.folder / "checkpoints")
        return load_tree(path)

    def scores(self, name: str, ids: Sequence[str]) -> Scores:
        """The trained network's scores for the clips `ids`, kept under `name`."""
        path = self.folder / f"{name}_scores.npz"
        if not path.exists():
            variables = self.variables()
            with self._memory_advice():
                self._score(variables, ids).save(path)
        return Scores.load(path)

    def _score(self, variables: Variables, ids: Sequence[str]) -> Scores:
        context, recipe, mesh = self.context, self.recipe, self.context.mesh
        variables = jax.device_put(variables, NamedSharding(mesh, PartitionSpec()))
        model = recipe.classifier(len(context.classes), context.settings.dtype)
        views = recipe.train.batch_size // max(recipe.train.passes, mesh.size)  # as many as training takes
        batches = scoring_batches(
            context.dataset.records(recipe.modality), self.sampler, ids, mesh.size, views
        )
        with tqdm(desc=f"scoring {self.stream}", total=len(ids), unit="clip", delay=5, mininterval=1) as bar:
            return score_clips(model, self.sampler, variables, ids, batches, batch_sharding(mesh), bar.update)

    @contextmanager
    def _memory_advice(self) -> Iterator[None]:
        try:
            yield
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise UserError(
                f"{self.stream} does not fit in the device's memory. Run the same command with "
                f"--config.streams.{self.stream}.train.passes={2 * self.recipe.train.passes}; it will resume."
            ) from error

    def _training(self) -> Training:
        context, recipe, settings = self.context, self.recipe, self.context.settings
        examples = list(zip([clip.id for clip in self.clips], context.labels(self.clips), strict=True))
        records = context.dataset.records(recipe.modality)
        return Training(
            model=recipe.trainable(len(context.classes), settings.dtype),
            objective=Classification(recipe.train.label_smoothing),
            example=recipe.example(settings.modalities),
            batches=partial(training_batches, records, self.sampler, examples, settings.seed),
            schedule=recipe.train,
            steps=recipe.train.total_steps(len(examples)),
            seed=settings.seed,
            mesh=context.mesh,
            warm_start=partial(warm_start, recipe) if recipe.pretrained else None,
        )
