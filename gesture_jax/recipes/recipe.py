"""A stream together with the way it is trained."""

from dataclasses import dataclass, fields

from gesture_jax.models.classifier import Classifier
from gesture_jax.recipes.stream import Dtype, Stream
from gesture_jax.runtime.limits import Share
from gesture_jax.training.schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class Recipe(Stream):
    train: Schedule
    dropout: Share
    pretrained: str = ""  # a Hugging Face name, a weights file, or a stream of a saved model
    paper_pretrained: str = ""  # what the paper started from, to say so when `pretrained` is empty

    @property
    def stream(self) -> Stream:
        return Stream(**{field.name: getattr(self, field.name) for field in fields(Stream)})

    @property
    def started_from(self) -> str:
        wanted = f" (the paper starts from {self.paper_pretrained})" if self.paper_pretrained else ""
        return self.pretrained or f"random weights{wanted}"

    def trainable(self, classes: int, dtype: Dtype) -> Classifier:
        # 2SCVN keeps pretrained BatchNorm statistics, except in the first layer.
        options = {"partial_bn": True} if self.pretrained and self.sampling.kind == "snippets" else {}
        return self.classifier(classes, dtype, self.dropout, **options)
