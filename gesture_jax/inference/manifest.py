"""`model.json`: all that a saved model knows besides its weights."""

import json
import logging
import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar

from annotated_types import Interval, MinLen
from pydantic import ConfigDict, TypeAdapter, ValidationError

from gesture_jax.errors import UserError
from gesture_jax.evaluation.fusers import FUSERS, Member
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.models.classifier import Classifier
from gesture_jax.recipes.stream import Dtype, StreamName, StreamSpec
from gesture_jax.runtime.limits import Positive
from gesture_jax.runtime.registry import Unregistered
from gesture_jax.transforms.sampler import Sampler

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_FIRST_REVISIONS = {"person": 2}  # format 1 does not record them; the other producers' were 1

# Far beyond any recipe. They keep a foreign model from taking all the memory.
MAX_SIDE = 1024  # of any axis of a network's input but its channels, and of the person's crop
MAX_VALUES = 2**28  # in the views of one clip


def read_stored(text: bytes) -> dict[str, Any]:
    """The values in model.json, of which only the format has been checked."""
    stored = json.loads(text)
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise ValueError("it has no format_version")
    if version > FORMAT_VERSION:
        raise UserError(
            f"The model has format {version}, and this version of gesture_jax reads up to "
            f"{FORMAT_VERSION}. Upgrade gesture_jax."
        )
    return stored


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
    streams: Annotated[dict[StreamName, StreamSpec], MinLen(1)]
    fusion: str
    sharpness: dict[str, Positive]  # calibrates each stream's own log scores, for when others are absent
    revisions: dict[str, int] = field(default_factory=dict)  # of the producers that made the training clips

    @property
    def members(self) -> tuple[Member, ...]:
        return tuple(stream.member(name) for name, stream in self.streams.items())

    def needs(self, name: str) -> str:
        """The input that a stream reads: video, depth or skeleton."""
        return self.modalities.producer(self.streams[name].modality).needs

    def sampler(self, name: str) -> Sampler:
        return self.streams[name].sampler(self.modalities, self.classes, self.mirrored)

    def classifier(self, name: str, dtype: Dtype | None = None) -> Classifier:
        return self.streams[name].classifier(self.modalities, len(self.classes), dtype or self.dtype)

    @property
    def producers(self) -> Modalities:
        """Those that the streams need."""
        return self.modalities.making(stream.modality for stream in self.streams.values())

    def to_json(self) -> bytes:
        producers = self.producers.with_weights("")  # those name a folder on this machine
        revisions = {name: producer.revision for name, producer in producers.items()} | self.revisions
        return TypeAdapter(Manifest).dump_json(
            replace(self, modalities=producers, revisions=revisions), indent=2
        )

    def with_extractor(self, folder: str) -> Manifest:
        person = replace(self.modalities.person, extractor=folder)
        return replace(self, modalities=Modalities(self.modalities, person=person))

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Manifest:
        """Raises ValueError, with the cause, for anything but a sound manifest."""
        try:
            manifest = TypeAdapter(cls).validate_python(stored)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(unknown := first.get("ctx", {}).get("error"), Unregistered):
                raise UserError(
                    f"The model needs the {unknown.kind} {unknown.name!r}, which is not part of gesture_jax. "
                    "Give the file that registers it with --plugin FILE.py or, in Python, pass it: "
                    "Recognizer.load(folder, objects=[...])."
                ) from error
            raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
        if manifest.format_version == 1:
            revisions = {name: _FIRST_REVISIONS.get(name, 1) for name in manifest.producers}
            manifest = replace(manifest, revisions=revisions)
        manifest._check()
        manifest._check_revisions()
        return manifest

    def _check_revisions(self) -> None:
        for name, producer in self.producers.items():
            trained, now = self.revisions.get(name), producer.revision
            if trained is None:
                raise ValueError(f"revisions lacks {name}")
            if trained != now and trained not in producer.close_revisions:
                fix = "Upgrade gesture_jax" if trained > now else "Train it again"
                raise UserError(
                    f"The model was trained on revision {trained} of the producer {name}, and revision "
                    f"{now} gives other values. {fix}."
                )
            if trained != now:
                log.warning(
                    "The model was trained on revision %d of the producer %s. %s",
                    trained,
                    name,
                    producer.close_revisions[trained],
                )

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
            if max(*shape[:-1], *self.sampler(name).shape[:-1]) > MAX_SIDE or math.prod(shape) > MAX_VALUES:
                raise ValueError(f"streams.{name}.sampling asks for too large an input")
