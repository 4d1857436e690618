"""Temporal convolution over one vector for each frame: the joints' network in `recipe=best`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp

from gesture_jax.models.layers import ConvNorm, Sizes, classify

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output


def _change(x: Float[Array, "b t c"]) -> Float[Array, "b t c"]:
    return jnp.diff(x, axis=1, prepend=x[:, :1])


def with_motion(x: Float[Array, "b t c"], acceleration: bool) -> Float[Array, "b t channels"]:
    """Adds to each channel its difference from the clip's mean, and its speed per eighth of the clip."""
    speed = _change(x) * (x.shape[1] / 8)
    return jnp.concatenate(
        [x, x - x.mean(axis=1, keepdims=True), speed, *[_change(speed)] * acceleration], -1
    )


class TCN(nn.Module):
    """Residual convolutions along time, then the maximum of each unit over time."""

    num_classes: int
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    width: int = 256
    strides: Sizes = (1, 1, 2, 1, 2, 1)

    @nn.compact
    def __call__(self, x: Float[Array, "b t f"], train: bool = False) -> Output:
        return self.read(with_motion(x, acceleration=True), train)

    @nn.nowrap
    def read(self, x: Float[Array, "b t f"], train: bool) -> Output:
        x = nn.relu(ConvNorm(self.width, 1, name="frames")(x.astype(self.dtype), train))
        for index, stride in enumerate(self.strides, 1):
            x = x[:, ::stride] + nn.relu(ConvNorm(self.width, 5, stride, name=f"layer{index}")(x, train))
        features = x.max(axis=1).astype(jnp.float32)
        return classify(features, self.num_classes, self.dropout, train), {"features": features}


tcn_small = partial(TCN, width=128, strides=(1, 2, 2))
