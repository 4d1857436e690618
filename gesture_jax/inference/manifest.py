"""`model.json`: all that a saved model knows besides its weights."""

import json
import math
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

from annotated_types import Interval, MinLen
from pydantic import ConfigDict, TypeAdapter, ValidationError

from gesture_jax.errors import UserError
from gesture_jax.evaluation.fusers import FUSERS, Member
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.models.classifier import Classifier
from gesture_jax.recipes.stream import Dtype, Stream, StreamName
from gesture_jax.runtime.limits import Positive
from gesture_jax.transforms.sampler import Sampler

FORMAT_VERSION = 1

# Far beyond any recipe. They keep a foreign model from taking all the memory.
MAX_SIDE = 1024  # of any axis of a network's input, and of the person's crop
MAX_VALUES = 2**28  # in the views of one clip


@dataclass(frozen=True, kw_only=True)
class Manifest:
    __pydantic_config__: ClassVar = ConfigDict(extra="forbid", allow_inf_nan=False)

    format_version: Annotated[int, Interval(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    dataset: str
    synthetic: bool
    classes: Annotated[tuple[str, ...], MinLen(2)]
    mirrored: dict[str, str] | None
    dtype: Dtype
    modalities: Modalities
    streams: Annotated[dict[StreamName, Stream], MinLen(1)]
    fusion: str
    sharpness: dict[str, Positive]  # calibrates each stream's own log scores, for when others are absent

    @property
    def members(self) -> tuple[Member, ...]:
        return tuple(stream.member(name) for name, stream in self.streams.items())

    def needs(self, name: str) -> str:
        """The input that a stream reads: video, depth or skeleton."""
        return self.modalities.producer(self.streams[name].modality).needs

    def sampler(self, name: str) -> Sampler:
        return self.streams[name].sampler(self.modalities, self.classes, self.mirrored)

    def classifier(self, name: str, dtype: Dtype | None = None) -> Classifier:
        return self.streams[name].classifier(len(self.classes), dtype or self.dtype)

    def to_json(self) -> bytes:
        exclude = {"modalities": {"person": {"weights"}}}  # a folder on this machine
        return TypeAdapter(Manifest).dump_json(self, indent=2, exclude=exclude)

    def with_extractor(self, folder: str) -> Manifest:
        person = replace(self.modalities.person, extractor=folder)
        return replace(self, modalities=replace(self.modalities, person=person))

    @classmethod
    def from_json(cls, text: bytes) -> Manifest:
        """Raises ValueError, with the cause, for anything but a sound manifest."""
        stored = json.loads(text)
        version = stored.get("format_version") if isinstance(stored, dict) else None
        if not isinstance(version, int):
            raise ValueError("it has no format_version")
        if version > FORMAT_VERSION:
            raise UserError(
                f"The model has format {version}, and this version of gesture_jax reads up to "
                f"{FORMAT_VERSION}. Upgrade gesture_jax."
            )
        try:
            manifest = TypeAdapter(cls).validate_python(stored)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
        manifest._check()
        return manifest

    def _check(self) -> None:
        if self.fusion not in FUSERS:
            raise ValueError(f"there is no fusion {self.fusion!r}")
        if self.sharpness.keys() != self.streams.keys():
            raise ValueError("sharpness and streams name different streams")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("two classes have the same name")
        if self.modalities.person.size > MAX_SIDE:
            raise ValueError(f"modalities.person.size is over {MAX_SIDE}")
        for name in self.streams:
            shape = self.sampler(name).views_shape
            if max(*shape, *self.sampler(name).shape) > MAX_SIDE or math.prod(shape) > MAX_VALUES:
                raise ValueError(f"streams.{name}.sampling asks for too large an input")
