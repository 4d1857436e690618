"""An experiment's settings, typed and checked before any work starts."""

import importlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from annotated_types import Interval, MinLen
from jax.sharding import Mesh
from pydantic import AfterValidator, ConfigDict, TypeAdapter, ValidationError

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.dataset import Dataset, Listing, build_dataset, list_clips
from gesture_jax.data.runners import Beam, run_locally
from gesture_jax.errors import UserError
from gesture_jax.evaluation.fusers import Member
from gesture_jax.modalities.catalogue import Modalities, known_modalities
from gesture_jax.recipes.recipe import Recipe
from gesture_jax.recipes.stream import Dtype, StreamName
from gesture_jax.runtime import paths
from gesture_jax.runtime.limits import Count
from gesture_jax.training.program import TrainingStep
from gesture_jax.transforms.sampling import SAMPLINGS

# pydantic puts these in a key's path
_UNION_TAGS = (*SAMPLINGS, "refinenet", "hourglass", "pose3d")


def parse_settings[T](cls: type[T], values: dict[str, Any]) -> T:
    try:
        return TypeAdapter(cls).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if part not in _UNION_TAGS)
        if first["type"] == "value_error":
            raise UserError(f"In config.{key}, {first['ctx']['error']}.") from error
        raise UserError(f"config.{key} cannot be {first['input']!r}. {first['msg']}.") from error


@dataclass(frozen=True, kw_only=True)
class Data:
    builder: str  # the import path of a GestureBuilder
    protocol: str
    source: str = ""  # the raw files
    dir: str = ""  # the built datasets; by default in the user's cache
    mirror: str = ""  # auto, off, same, or classes that swap, as in left:right; else as the builder says
    subject: str = ""  # a regular expression that finds the subject in each clip's path
    beam_runner: str = ""  # builds with Apache Beam, on this runner
    beam_options: str = ""  # Beam's pipeline options, as on its command line

    def __post_init__(self) -> None:
        protocols = self.builder_class.PROTOCOLS
        if self.protocol not in protocols:
            raise ValueError(f"there is no protocol {self.protocol!r}; choose from {', '.join(protocols)}")

    def local_source(self) -> str:
        """A folder in an object store is downloaded first."""
        twin = paths.local(self.source) if "://" in self.source else None
        if twin is None or not paths.url(twin):
            return self.source
        paths.pull(twin)
        if not twin.is_dir():
            raise UserError(f"There is no folder {self.source}. Check --config.data.source.")
        return str(twin)

    def list_clips(self) -> Listing:
        return list_clips(self.builder_class, self.local_source(), self.subject)

    def build(
        self, modalities: Modalities, wanted: Collection[str], listing: Listing | None = None
    ) -> Dataset:
        folder = paths.local(self.dir).absolute() if self.dir else paths.cache_dir() / "data"
        if self.beam_runner and paths.url(folder):
            raise UserError(f"Beam's workers need data.dir on a disk that they share, so mount {self.dir}.")
        runner = Beam(self.beam_runner, self.beam_options) if self.beam_runner else run_locally
        listing = listing or self.list_clips()
        return build_dataset(
            self.builder_class, self.source, folder, modalities, wanted, self.mirror, runner, listing
        )

    @property
    def builder_class(self) -> type[GestureBuilder]:
        module, _, name = self.builder.rpartition(".")
        try:
            builder = getattr(importlib.import_module(module), name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"cannot import the builder {self.builder!r}: {error}") from error
        if not (isinstance(builder, type) and issubclass(builder, GestureBuilder)):
            raise ValueError(f"the builder {self.builder!r} is not a subclass of GestureBuilder")
        return builder


def _in_order(streams: dict[str, Recipe]) -> dict[str, Recipe]:
    """The papers' order, so that the order in which streams were named changes nothing."""
    order = list(known_modalities())
    return dict(sorted(streams.items(), key=lambda item: (order.index(item[1].modality), item[0])))


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """The options that a config was made with."""

    recipe: str = ""
    size: str = ""  # with auto, the streams are small until the clips have been counted
    choose_streams: bool = False  # the streams are candidates, of which those that suit the clips are kept


@dataclass(frozen=True, kw_only=True)
class Settings:
    __pydantic_config__: ClassVar = ConfigDict(extra="forbid", allow_inf_nan=False)

    data: Data
    modalities: Modalities
    streams: Annotated[dict[StreamName, Recipe], MinLen(1), AfterValidator(_in_order)]
    defaults: Defaults = Defaults()
    seed: Annotated[int, Interval(ge=0, lt=2**31)] = 0
    dtype: Dtype = "auto"  # bfloat16 on accelerators, float32 on CPUs
    refit: bool = True  # after validation, train each stream again with the validation clips included
    validation_folds: Count = 1  # 1 holds out one part of the training clips; more hold out each in turn
    fsdp: Count = 1  # how many devices share one copy of the weights
    batch_scale: Count = 1  # multiplies every stream's batch, and raises its learning rate to match
    profile: bool = False  # each training run writes a profiler trace of a few steps

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Settings:
        return parse_settings(cls, values)

    @property
    def members(self) -> tuple[Member, ...]:
        return tuple(recipe.member(name) for name, recipe in self.streams.items())

    @property
    def producers(self) -> Modalities:
        """Those that the streams need."""
        return self.modalities.making(recipe.modality for recipe in self.streams.values())

    def program(self, stream: str, classes: int, mesh: Mesh, clips: int = 1000) -> TrainingStep:
        """A stream's training step, as a run on `clips` clips takes it."""
        recipe = self.streams[stream]
        schedule = recipe.train.scaled(self.batch_scale)
        return TrainingStep(
            model=recipe.trainable(self.modalities, classes, self.dtype),
            example=recipe.example(self.modalities),
            schedule=schedule,
            mesh=mesh,
            steps=schedule.total_steps(clips),
            seed=self.seed,
        )

    def build(self, listing: Listing | None = None) -> Dataset:
        """Builds whichever of the streams' modalities are not built yet."""
        return self.data.build(
            self.modalities, [recipe.modality for recipe in self.streams.values()], listing
        )
