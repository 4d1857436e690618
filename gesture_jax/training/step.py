"""One jitted update of any network under any loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from einops import rearrange

Batch = Mapping[str, Any]
Metrics = dict[str, jax.Array]


class State(NamedTuple):
    params: Any
    buffers: dict[str, Any]  # the other collections, such as BatchNorm's statistics
    optimizer: optax.OptState

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, **self.buffers}


@dataclass(frozen=True)
class Classification:
    label_smoothing: float = 0.0

    def __call__(self, outputs: tuple[jax.Array, Any], batch: Batch) -> Metrics:
        logits, _ = outputs
        targets = optax.smooth_labels(jax.nn.one_hot(batch["label"], logits.shape[-1]), self.label_smoothing)
        return {
            "loss": optax.softmax_cross_entropy(logits, targets).mean(),
            "accuracy": jnp.mean(logits.argmax(-1) == batch["label"]),
        }


@cache
def make_optimizer(
    name: str, weight_decay: float = 0.0, clip_norm: float = 0.0, plateau_window: int = 0
) -> optax.GradientTransformationExtraArgs:
    """The direction of descent. The step scales it by the learning rate, which is thus not compiled in."""
    return optax.chain(
        optax.clip_by_global_norm(clip_norm) if clip_norm else optax.identity(),
        optax.trace(decay=0.9) if name == "sgd" else optax.scale_by_adam(),
        optax.add_decayed_weights(weight_decay, mask=lambda tree: jax.tree.map_with_path(_is_kernel, tree)),
        optax.contrib.reduce_on_plateau(0.3, patience=2, accumulation_size=plateau_window, min_scale=1e-3)
        if plateau_window
        else optax.identity(),
    )


def _is_kernel(path: tuple[Any, ...], _: jax.Array) -> bool:
    return path[-1].key not in ("bias", "scale")


@dataclass(frozen=True)
class Task:
    """What to train. Equal tasks share their compiled programs."""

    model: nn.Module
    objective: Callable[[Any, Batch], Metrics]  # from outputs to batch means; "loss" is minimised
    optimizer: optax.GradientTransformationExtraArgs
    passes: int = 1

    def init(self, key: jax.Array, example: jax.Array) -> State:
        buffers = dict(self.model.init(key, example[None], train=False))
        params = buffers.pop("params")
        return State(params, buffers, self.optimizer.init(params))

    def _gradients(self, state: State, batch: Batch, key: jax.Array) -> tuple[Any, dict[str, Any], Metrics]:
        def loss(params: Any) -> tuple[jax.Array, Any]:
            variables = {"params": params, **state.buffers}
            outputs, updated = self.model.apply(
                variables, batch["input"], train=True, rngs={"dropout": key}, mutable=["batch_stats"]
            )
            metrics = self.objective(outputs, batch)
            return metrics["loss"], ({**state.buffers, **updated}, metrics)

        gradients, (buffers, metrics) = jax.grad(loss, has_aux=True)(state.params)
        return gradients, buffers, metrics

    def _accumulated(self, state: State, batch: Batch, key: jax.Array) -> tuple[Any, dict[str, Any], Metrics]:
        def add(carry: Any, part: tuple[Batch, jax.Array]) -> tuple[Any, Metrics]:
            total, buffers = carry
            gradients, buffers, metrics = self._gradients(state._replace(buffers=buffers), *part)
            return (optax.tree.add_scale(total, 1 / self.passes, gradients), buffers), metrics

        # Interleaved, so that every part stays spread over all devices.
        parts = jax.tree.map(lambda x: rearrange(x, "(b p) ... -> p b ...", p=self.passes), batch)
        start = optax.tree.zeros_like(state.params), state.buffers
        (gradients, buffers), metrics = jax.lax.scan(add, start, (parts, jax.random.split(key, self.passes)))
        return gradients, buffers, jax.tree.map(jnp.mean, metrics)

    def update(self, state: State, batch: Batch, seed: int, step: int, rate: float) -> tuple[State, Metrics]:
        key = jax.random.fold_in(jax.random.key(seed), step)
        gradients, buffers, metrics = (self._accumulated if self.passes > 1 else self._gradients)(
            state, batch, key
        )
        direction, optimizer = self.optimizer.update(
            gradients, state.optimizer, state.params, value=metrics["loss"]
        )
        return State(optax.tree.add_scale(state.params, -rate, direction), buffers, optimizer), metrics
