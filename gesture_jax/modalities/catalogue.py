"""The producers that are known by name, and their settings for one experiment."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, TypedDict

from pydantic import TypeAdapter, with_config
from pydantic_core import core_schema

from gesture_jax.modalities.appearance.handshape import Handshape
from gesture_jax.modalities.appearance.scene import Scene
from gesture_jax.modalities.depth import Depth
from gesture_jax.modalities.flow import Flow
from gesture_jax.modalities.hands.producer import Hands, Holistic
from gesture_jax.modalities.producer import Producer
from gesture_jax.modalities.rgb import Rgb
from gesture_jax.modalities.saliency import Saliency
from gesture_jax.modalities.skeleton import Skeleton
from gesture_jax.modalities.target_person import Person
from gesture_jax.runtime.registry import Registry, Unregistered
from gesture_jax.transforms.modality import Modality

# Streams are fused in this order, which is the papers'.
PRODUCERS = Registry[type[Producer]](
    "producer", Rgb, Flow, Depth, Saliency, Person, Skeleton, Hands, Holistic, Handshape, Scene
)


def known_modalities() -> dict[str, Modality]:
    """Every modality, as its producer's defaults make it."""
    return {name: each for cls in PRODUCERS.complete().values() for name, each in cls().modalities.items()}


class Modalities(dict[str, Producer]):
    """The producers of an experiment, by name or as attributes. Those not given have their defaults."""

    def __missing__(self, name: str) -> Producer:
        return PRODUCERS[name]()

    def __getattr__(self, name: str) -> Any:
        if name not in PRODUCERS:
            raise AttributeError(name)
        return self[name]

    def complete(self) -> Modalities:
        """With every known producer."""
        return Modalities({name: self[name] for name in PRODUCERS.complete()})

    def producer(self, modality: str) -> Producer:
        for producer in self.values():
            if modality in producer.modalities:
                return producer
        for producer in self.complete().values():
            if modality in producer.modalities:
                return producer
        raise Unregistered("modality", modality, known_modalities())

    def content(self, modality: str) -> Modality:
        return self.producer(modality).modalities[modality]

    def with_weights(self, folder: str) -> Modalities:
        """For the producers that fetch their networks, `folder` has them."""
        return Modalities({name: producer.with_weights(folder) for name, producer in self.items()})

    def making(self, modalities: Iterable[str]) -> Modalities:
        """Only the producers of these."""
        return Modalities({producer.name: producer for producer in map(self.producer, modalities)})

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        def parse(values: dict[str, Any]) -> Modalities:
            fields = TypedDict("fields", {name: PRODUCERS[name] for name in values})  # type: ignore[misc]
            strict = with_config(extra="forbid", allow_inf_nan=False)(fields)
            return cls(TypeAdapter(strict).validate_python(values))  # type: ignore[arg-type]

        def dump(producers: Modalities) -> dict[str, Any]:
            return {name: asdict(producer) for name, producer in producers.items()}

        serialization = core_schema.plain_serializer_function_ser_schema(dump)
        return core_schema.no_info_after_validator_function(
            parse, core_schema.dict_schema(), serialization=serialization
        )
