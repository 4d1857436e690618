"""Stacked LSTM, the network of the pose and skeleton streams."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange

from gesture_jax.models.layers import classify

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output


class LSTMLayer(nn.Module):
    """One layer with one bias per gate, in the gate order input, forget, candidate, output."""

    width: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "t b f"]) -> Float[Array, "t b width"]:
        # One product projects the inputs of all steps, which leaves only the recurrence in the loop.
        inputs = nn.Dense(4 * self.width, dtype=self.dtype, bias_init=_open_forget_gate, name="input")(x)
        shape = (self.width, 4 * self.width)
        kernel = self.param("kernel", nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform"), shape)
        kernel = kernel.astype(self.dtype)

        def step(state: tuple[Array, Array], projected: Array) -> tuple[tuple[Array, Array], Array]:
            cell, hidden = state
            write, keep, candidate, read = jnp.split(projected + hidden @ kernel, 4, axis=-1)
            cell = nn.sigmoid(keep) * cell + nn.sigmoid(write) * nn.tanh(candidate)
            hidden = (nn.sigmoid(read) * nn.tanh(cell)).astype(self.dtype)
            return (cell, hidden), hidden

        cell = jnp.zeros((x.shape[1], self.width), jnp.float32)  # a running sum needs the precision
        return jax.lax.scan(step, (cell, cell.astype(self.dtype)), inputs)[1]


class LSTM(nn.Module):
    """LSTM layers, then the maximum of each unit over time."""

    num_classes: int
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    width: int = 256
    depth: int = 3

    @nn.compact
    def __call__(self, x: Float[Array, "b t f"], train: bool = False) -> Output:
        x = rearrange(x, "b t f -> t b f")
        for index in range(self.depth):
            x = LSTMLayer(self.width, self.dtype, name=f"layer{index + 1}")(x)
        features = x.max(axis=0).astype(jnp.float32)
        return classify(features, self.num_classes, self.dropout, train), {"features": features}


def _open_forget_gate(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return jnp.repeat(jnp.array([0, 1, 0, 0], dtype), shape[0] // 4)


lstm_small = partial(LSTM, width=128, depth=2)
