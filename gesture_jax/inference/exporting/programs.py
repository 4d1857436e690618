"""A model's networks as functions of one array, with their weights built in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from gesture_jax.evaluation.fusers import FUSERS
from gesture_jax.inference.saved_model import SavedModel
from gesture_jax.models.backend import portable


@dataclass(frozen=True)
class Exportable:
    name: str
    batched: Callable[[Any], Any]
    example: jax.ShapeDtypeStruct  # one input, without the batch axis

    def single(self) -> Callable[[jax.Array], jax.Array]:
        """The function of one example, traced to primitives. The layers themselves need a known batch."""
        with portable(True), jax.default_matmul_precision("highest"):  # accelerators would round to 16 bits
            jaxpr = jax.make_jaxpr(lambda x: self.batched(x[None])[0])(self.example)
        return lambda x: jaxpr_as_fun(jaxpr)(x)[0]

    def batch_of(self, size: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((size, *self.example.shape), self.example.dtype)

    def trial_batch(self) -> np.ndarray:
        rng, shape = np.random.default_rng(0), (2, *self.example.shape)
        if self.example.dtype == np.uint8:
            return rng.integers(0, 256, shape, np.uint8)
        return rng.standard_normal(shape, np.float32)


def stream_program(model: SavedModel, name: str) -> Exportable:
    """From views to logits, in float32."""
    manifest = model.manifest
    network, example = (
        manifest.classifier(name, "float32"),
        manifest.streams[name].example(manifest.modalities),
    )
    view = example.update(shape=manifest.sampler(name).views_shape[1:])
    return Exportable(
        f"streams/{name}", lambda x: network.apply(model.streams[name], x, train=False)[0], view
    )


def fusion_program(model: SavedModel) -> Exportable:
    """From the streams' log scores to calibrated log-probabilities."""
    fusion = model.fusion
    fuser = FUSERS[fusion.method](fusion.members)
    scores = jax.ShapeDtypeStruct((len(fusion.members), len(model.manifest.classes)), np.float32)
    return Exportable("fusion", lambda x: jax.nn.log_softmax(fuser.apply(fusion.variables, x)), scores)  # type: ignore[arg-type]
