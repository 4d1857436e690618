"""A stream: one modality, the way it is sampled, and the network that reads it."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import jax
from pydantic import Field

from gesture_jax.evaluation.fusers import Member
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.models.backend import portable
from gesture_jax.models.classifier import Classifier, compute_dtype
from gesture_jax.models.registry import NETWORKS, can_read, make_network
from gesture_jax.runtime.limits import Positive
from gesture_jax.transforms.sampler import Sampler, mirror_classes
from gesture_jax.transforms.sampling import AnySampling

Dtype = Literal["auto", "float32", "bfloat16"]
StreamName = Annotated[str, Field(pattern=r"^\w+$")]  # it names files


@dataclass(frozen=True, kw_only=True)
class StreamSpec:
    """All that scoring needs to know besides the weights."""

    modality: str
    network: str
    sampling: AnySampling
    mirror: bool = False  # in training and in voting, where the dataset says how its classes mirror
    vote: Literal["mean", "max"] = "mean"
    weight: Positive = 1.0  # in the fusions with fixed weights

    def __post_init__(self) -> None:
        kind = self.sampling.kind
        if not isinstance(Modalities().content(self.modality), self.sampling.reads):
            raise ValueError(f"the sampling {kind} cannot read the modality {self.modality}")
        if not can_read(self.network, kind):
            fitting = ", ".join(name for name in NETWORKS if can_read(name, kind))
            raise ValueError(f"network cannot be {self.network!r} here; choose from {fitting}")

    def member(self, name: str) -> Member:
        return Member(name, self.weight, self.vote)

    def sampler(
        self, modalities: Modalities, classes: Sequence[str], mirrored: Mapping[str, str] | None
    ) -> Sampler:
        twins = mirror_classes(classes, mirrored if self.mirror else None)
        return Sampler(self.sampling, modalities.content(self.modality), twins)

    def example(self, modalities: Modalities) -> jax.ShapeDtypeStruct:
        """The shape and type of one training input."""
        return jax.ShapeDtypeStruct(self.sampler(modalities, (), None).shape, self.sampling.dtype)

    def variable_shapes(self, modalities: Modalities, classes: int) -> dict[str, Any]:
        """The shapes of the classifier's variables, found without computing any."""
        example = self.example(modalities)
        init = partial(self.classifier(modalities, classes, "float32").init, train=False)
        with portable(True):  # loads no kernels
            return jax.eval_shape(init, jax.random.key(0), example.update(shape=(1, *example.shape)))

    def fingerprint(self, modalities: Modalities) -> str:
        """Changes with what a network computes, which for a user's own the name does not tell."""
        model, example = self.classifier(modalities, 2, "float32"), self.example(modalities)
        forward = partial(model.init_with_output, jax.random.key(0), train=True)
        with portable(True):
            program = str(jax.make_jaxpr(forward)(example.update(shape=(2, *example.shape))))
        return hashlib.sha256(re.sub(r" at 0x\w+", "", program).encode()).hexdigest()[:16]

    def classifier(
        self, modalities: Modalities, classes: int, dtype: Dtype, dropout: float = 0.0, **options: Any
    ) -> Classifier:
        options |= modalities.content(self.modality).network_options
        options |= {"num_classes": classes, "dropout": dropout, "dtype": compute_dtype(dtype)}
        return Classifier(make_network(self.network, **options))
