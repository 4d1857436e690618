"""A network together with the input scaling that its weights expect."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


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
