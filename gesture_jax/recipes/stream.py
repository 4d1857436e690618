"""A stream: one modality, the way it is sampled, and the network that reads it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
from pydantic import Field

from gesture_jax.evaluation.fusers import Member
from gesture_jax.modalities.catalogue import MODALITIES, Modalities
from gesture_jax.models.backend import portable
from gesture_jax.models.classifier import Classifier
from gesture_jax.models.registry import NETWORKS
from gesture_jax.runtime.limits import Positive
from gesture_jax.transforms.sampler import Sampler, mirror_classes
from gesture_jax.transforms.sampling import Sampling

Dtype = Literal["auto", "float32", "bfloat16"]
StreamName = Annotated[str, Field(pattern=r"^\w+$")]  # it names files

JOINT_MODALITIES = ("pose", "skeleton")


def sampling_kind(network: str) -> str:
    """The kind of input that a network takes."""
    kinds = {"inception": "snippets", "pointnet": "cloud", "lstm": "track", "tcn": "track"}
    return kinds.get(network.split("_")[0], "volume")


def _check_choice(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} cannot be {value!r} here; choose from {', '.join(choices)}")


@dataclass(frozen=True, kw_only=True)
class Stream:
    """All that scoring needs to know besides the weights."""

    modality: str
    network: str
    sampling: Annotated[Sampling, Field(discriminator="kind")]
    mirror: bool = False  # in training and in voting, where the dataset says how its classes mirror
    vote: Literal["mean", "max"] = "mean"
    weight: Positive = 1.0  # in the fusions with fixed weights

    def __post_init__(self) -> None:
        kind = self.sampling.kind
        fitting = [name for name in MODALITIES if (name in JOINT_MODALITIES) == (kind == "track")]
        _check_choice("modality", self.modality, fitting)
        _check_choice("network", self.network, [name for name in NETWORKS if sampling_kind(name) == kind])

    def member(self, name: str) -> Member:
        return Member(name, self.weight, self.vote)

    def sampler(
        self, modalities: Modalities, classes: Sequence[str], mirrored: Mapping[str, str] | None
    ) -> Sampler:
        twins = mirror_classes(classes, mirrored if self.mirror else None)
        return Sampler(self.sampling, modalities.content(self.modality), twins)

    def example(self, modalities: Modalities) -> jax.ShapeDtypeStruct:
        """The shape and type of one training input."""
        shape = self.sampling.shape(modalities.content(self.modality))
        return jax.ShapeDtypeStruct(shape, self.sampling.dtype)

    def variable_shapes(self, modalities: Modalities, classes: int) -> dict[str, Any]:
        """The shapes of the classifier's variables, found without computing any."""
        example = self.example(modalities)
        init = partial(self.classifier(classes, "float32").init, train=False)
        with portable(True):  # loads no kernels
            return jax.eval_shape(init, jax.random.key(0), example.update(shape=(1, *example.shape)))

    def classifier(self, classes: int, dtype: Dtype, dropout: float = 0.0, **options: Any) -> Classifier:
        if dtype == "auto":
            dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        network = NETWORKS[self.network](
            num_classes=classes, dropout=dropout, dtype=jnp.dtype(dtype), **options
        )
        return Classifier(network)
