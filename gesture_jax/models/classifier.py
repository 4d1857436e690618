"""The modules around a network: one scales its input, and one gives any module the form of our own."""

import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


def compute_dtype(name: str) -> jnp.dtype:
    """The type that a setting names. `auto` is bfloat16 on an accelerator, and float32 on a CPU."""
    if name == "auto":
        name = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jnp.dtype(name)


class Adapter(nn.Module):
    """Lets a module return a plain array, and learn that it is training under any usual name, or not at all.

    The training step does not look inside, so the module's dropout rate stays a plain number.
    """

    module: nn.Module
    head: int = 0  # for a module that gives features, the classes of a linear layer on them

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> tuple[jax.Array, dict[str, Any]]:
        flags = {"train": train, "training": train, "is_training": train, "deterministic": not train}
        named = inspect.signature(self.module.__call__).parameters
        outputs = self.module(x, **{name: value for name, value in flags.items() if name in named})
        y, extras = outputs if isinstance(outputs, tuple) else (outputs, {})
        if y.ndim != 2:
            raise ValueError(f"it must return one row for each clip, and returns shape {y.shape}")
        logits = nn.Dense(self.head, name="head")(y) if self.head else y
        return logits.astype(jnp.float32), {"features": y} | extras


class Classifier(nn.Module):
    """Scales 8-bit input on the device. The mean and spread are variables, and are saved with the weights."""

    network: nn.Module

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> tuple[jax.Array, dict[str, Any]]:
        if x.dtype == jnp.uint8:
            mean = self.variable("scaling", "mean", jnp.full, x.shape[-1:], 127.5, jnp.float32)
            std = self.variable("scaling", "std", jnp.full, x.shape[-1:], 64.0, jnp.float32)
            x = (x - mean.value) / std.value
        return self.network(x, train=train)
