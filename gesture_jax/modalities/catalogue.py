"""Every producer, with its settings for one experiment."""

from dataclasses import dataclass, field

from gesture_jax.modalities.depth import Depth
from gesture_jax.modalities.flow import Flow
from gesture_jax.modalities.producer import Producer
from gesture_jax.modalities.rgb import Rgb
from gesture_jax.modalities.saliency import Saliency
from gesture_jax.modalities.skeleton import Skeleton
from gesture_jax.modalities.target_person import Person


@dataclass(frozen=True)
class Modalities:
    rgb: Rgb = field(default_factory=Rgb)
    flow: Flow = field(default_factory=Flow)
    depth: Depth = field(default_factory=Depth)
    saliency: Saliency = field(default_factory=Saliency)
    person: Person = field(default_factory=Person)
    skeleton: Skeleton = field(default_factory=Skeleton)

    def producer(self, modality: str) -> Producer:
        return next(producer for producer in vars(self).values() if modality in producer.codecs)

    def content(self, modality: str) -> str:
        """What a modality's frames hold, as the samplings name it."""
        return {"pose": "h36m", "skeleton": self.skeleton.layout}.get(modality, modality)


MODALITIES = tuple(name for producer in vars(Modalities()).values() for name in producer.codecs)
