"""A stream together with the way it is trained."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.models.classifier import Classifier
from gesture_jax.recipes.stream import Dtype, StreamSpec
from gesture_jax.runtime.limits import Amount, Share
from gesture_jax.training.schedule import Schedule
from gesture_jax.transforms.modality import Modality


@dataclass(frozen=True, kw_only=True)
class Recipe(StreamSpec):
    train: Schedule
    dropout: Share
    pretrained: str = ""  # a Hugging Face name, a weights file, or a stream of a saved model
    paper_pretrained: str = ""  # what the paper started from, to say so when `pretrained` is empty
    # Where the best rate depends on the start, a config takes `train.learning_rate` from one of these.
    fine_tuning_rate: Amount = 0.0
    from_scratch_rate: Amount = 0.0

    @property
    def stream(self) -> StreamSpec:
        return StreamSpec(**{field.name: getattr(self, field.name) for field in fields(StreamSpec)})

    @property
    def started_from(self) -> str:
        wanted = f" (the paper starts from {self.paper_pretrained})" if self.paper_pretrained else ""
        return self.pretrained or f"random weights{wanted}"

    def trainable(self, modalities: Modalities, classes: int, dtype: Dtype) -> Classifier:
        # 2SCVN keeps pretrained BatchNorm statistics, except in the first layer.
        return self.classifier(modalities, classes, dtype, self.dropout, partial_bn=bool(self.pretrained))


class NetworkFamily(NamedTuple):
    """A design of network, with the way it is trained."""

    reads: type[Modality]
    recipe: Callable[
        [str, Any, bool], Recipe
    ]  # from the modality's name, the modality, and whether it is small
