"""Stacked LSTM, the network of the pose and skeleton streams."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from gesture_jax.models.backend import operations
from gesture_jax.models.layers import classify

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output


class Weights(nn.Module):
    """One layer's input kernel, bias and recurrent kernel."""

    width: int

    @nn.compact
    def __call__(self, features: int) -> tuple[Array, Array, Array]:
        dense, gates = self.scope.push("input"), 4 * self.width  # type: ignore[union-attr]
        recurrent = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        return (
            dense.param("kernel", nn.initializers.lecun_normal(), (features, gates)),
            dense.param("bias", lambda _: jnp.repeat(jnp.array([0.0, 1, 0, 0]), self.width)),
            self.param("kernel", recurrent, (self.width, gates)),
        )


class LSTM(nn.Module):
    """LSTM layers, then the maximum of each unit over time."""

    takes: ClassVar[tuple[str, ...]] = ("track", "motion", "vectors")

    num_classes: int
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    width: int = 256
    depth: int = 3

    @nn.compact
    def __call__(self, x: Float[Array, "b t *f"], train: bool = False) -> Output:
        x = x.reshape(*x.shape[:2], -1)
        inputs = [x.shape[-1], *[self.width] * (self.depth - 1)]
        layers = [Weights(self.width, name=f"layer{n}")(size) for n, size in enumerate(inputs, 1)]
        x, layers = jax.tree.map(lambda array: array.astype(self.dtype), (x, layers))
        features = operations().lstm(x, layers).max(axis=1).astype(jnp.float32)
        return classify(features, self.num_classes, self.dropout, train), {"features": features}


lstm_small = partial(LSTM, width=128, depth=2)
