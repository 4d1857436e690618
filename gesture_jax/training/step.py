"""One update of any network under any loss."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from einops import rearrange

from gesture_jax.models.classifier import Classifier
from gesture_jax.training.schedule import PLATEAU_CHECKS, rate_factor

Batch = Mapping[str, Any]
Metrics = dict[str, jax.Array]
Objective = Callable[[Any, Batch], Metrics]  # from outputs to batch means; "loss" is minimised
Variables = dict[str, Any]


class State(NamedTuple):
    params: Any
    buffers: dict[str, Any]  # the other collections, such as BatchNorm's statistics
    optimizer: optax.OptState
    step: Any  # how many updates were made

    @property
    def variables(self) -> Variables:
        return {"params": self.params, **self.buffers}


class Hyperparameters(NamedTuple):
    """What a step gets as arrays, so that runs which differ only in these share its compiled program."""

    objective: Objective  # a pytree
    seed: Any = 0
    steps: Any = 1
    learning_rate: Any = 0.0
    weight_decay: Any = 0.0
    clip_norm: Any = None
    dropout: Any = 0.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Classification:
    label_smoothing: float = 0.0

    def __call__(self, outputs: tuple[jax.Array, Any], batch: Batch) -> Metrics:
        logits, extras = outputs
        apart = extras.get("members", logits[:, None])  # each member of an ensemble has its own loss
        targets = optax.smooth_labels(jax.nn.one_hot(batch["label"], logits.shape[-1]), self.label_smoothing)
        return {
            "loss": optax.softmax_cross_entropy(apart, targets[:, None]).mean(),
            "accuracy": jnp.mean(logits.argmax(-1) == batch["label"]),
        }


def _has_dropout(model: nn.Module) -> bool:
    return any(field.name == "dropout" for field in fields(model))


def dropout_rate(model: Any) -> float:
    """The `dropout` field of a model, or of the network in a `Classifier`."""
    if isinstance(model, Classifier):
        return dropout_rate(model.network)
    return model.dropout if _has_dropout(model) else 0.0


def with_dropout(model: nn.Module, rate: Any) -> nn.Module:
    if isinstance(model, Classifier):
        return model.clone(network=with_dropout(model.network, rate))
    return model.clone(dropout=rate) if _has_dropout(model) else model


def _rematerialising(model: nn.Module) -> AbstractContextManager[None]:
    """Has each block, a direct submodule of the network, keep only its inputs for the backward pass."""
    depth, entered = 1 + isinstance(model, Classifier), set()

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        path = context.module.path if context.method_name == "__call__" else ()
        if len(path) != depth or path in entered:
            return call(*args, **kwargs)
        entered.add(path)
        # The arguments are closed over, so that flags such as `train` are not traced.
        outputs = nn.remat(lambda block: block(*args, **kwargs))(context.module)
        entered.remove(path)
        return outputs

    return nn.intercept_methods(intercept)


def _weight_decay(rate: Any) -> optax.GradientTransformation:
    return optax.add_decayed_weights(rate, mask=partial(jax.tree.map_with_path, _is_kernel))


def _clip_then_decay(limit: Any, weight_decay: Any) -> optax.GradientTransformation:
    """One stage without state, because checkpoints store the optimiser's stages by position."""

    def update(gradients: Any, params: Any) -> Any:
        if limit is not None:  # XLA fuses one factor into the update. Optax's clipping takes another pass.
            gradients = optax.tree.scale(jnp.minimum(1, limit / optax.tree.norm(gradients)), gradients)
        decay = _weight_decay(weight_decay)
        return decay.update(gradients, decay.init(params), params)[0]

    return optax.stateless(update)


def make_optimizer(name: str, decay: str, hparams: Hyperparameters) -> optax.GradientTransformationExtraArgs:
    """The direction of descent, which the step scales by the learning rate.

    As in PyTorch, SGD adds weight decay before the momentum, and Adam (AdamW) after it.
    """
    before, after = (hparams.weight_decay, 0) if name == "sgd" else (0, hparams.weight_decay)
    window = -(-hparams.steps // PLATEAU_CHECKS)  # how many steps' losses each check for a plateau averages
    return optax.chain(
        _clip_then_decay(hparams.clip_norm, before),
        optax.trace(decay=0.9) if name == "sgd" else optax.scale_by_adam(),
        _weight_decay(after),
        optax.contrib.reduce_on_plateau(0.3, patience=2, accumulation_size=window, min_scale=1e-3)
        if decay == "plateau"
        else optax.identity(),
    )


def _is_kernel(path: tuple[Any, ...], _: jax.Array) -> bool:
    return path[-1].key not in ("bias", "scale")


@dataclass(frozen=True)
class Task:
    """What is compiled into a step. Equal tasks share their programs."""

    model: nn.Module
    optimizer: str
    decay: str
    passes: int = 1
    remat: bool = False

    def init(self, key: jax.Array, example: jax.Array) -> State:
        buffers = dict(self.model.init(key, example[None], train=False))
        params = buffers.pop("params")
        optimizer = make_optimizer(self.optimizer, self.decay, Hyperparameters(Classification()))
        return State(params, buffers, optimizer.init(params), jnp.zeros((), jnp.int32))

    def loss(
        self, params: Any, buffers: Any, batch: Batch, hparams: Hyperparameters, key: jax.Array
    ) -> tuple[Any, Any]:
        """The loss, and with it the new buffers and all metrics."""
        model, variables = with_dropout(self.model, hparams.dropout), {"params": params, **buffers}
        with _rematerialising(model) if self.remat else nullcontext():
            outputs, updated = model.apply(
                variables, batch["input"], train=True, rngs={"dropout": key}, mutable=["batch_stats"]
            )
        metrics = hparams.objective(outputs, batch)
        return metrics["loss"], ({**buffers, **updated}, metrics)

    def _gradients(
        self, state: State, batch: Batch, hparams: Hyperparameters, key: jax.Array
    ) -> tuple[Any, Any]:
        return jax.grad(self.loss, has_aux=True)(state.params, state.buffers, batch, hparams, key)

    def _accumulated(
        self, state: State, batch: Batch, hparams: Hyperparameters, key: jax.Array
    ) -> tuple[Any, Any]:
        def add(carry: Any, inputs: tuple[Batch, jax.Array]) -> tuple[Any, Metrics]:
            (total, buffers), (part, key) = carry, inputs
            gradients, (buffers, metrics) = self._gradients(
                state._replace(buffers=buffers), part, hparams, key
            )
            return (optax.tree.add_scale(total, 1 / self.passes, gradients), buffers), metrics

        # Interleaved, so that every part stays spread over all devices.
        parts = jax.tree.map(lambda x: rearrange(x, "(b p) ... -> p b ...", p=self.passes), batch)
        start = optax.tree.zeros_like(state.params), state.buffers
        (gradients, buffers), metrics = jax.lax.scan(add, start, (parts, jax.random.split(key, self.passes)))
        return gradients, (buffers, jax.tree.map(jnp.mean, metrics))

    def update(self, state: State, batch: Batch, hparams: Hyperparameters) -> tuple[State, Metrics]:
        key = jax.random.fold_in(jax.random.key(hparams.seed), state.step)
        differentiate = self._accumulated if self.passes > 1 else self._gradients
        gradients, (buffers, metrics) = differentiate(state, batch, hparams, key)
        direction, optimizer = make_optimizer(self.optimizer, self.decay, hparams).update(
            gradients, state.optimizer, state.params, value=metrics["loss"]
        )
        rate = hparams.learning_rate * rate_factor(self.decay, state.step, hparams.steps)
        params = optax.tree.add_scale(state.params, -rate, direction)
        return State(params, buffers, optimizer, state.step + 1), metrics | {"learning_rate": rate}
