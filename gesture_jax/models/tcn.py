"""Temporal convolution over one vector for each frame: the joints' network in `recipe=best`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, ClassVar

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

    takes: ClassVar[tuple[str, ...]] = ("track", "motion", "vectors")

    num_classes: int
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    width: int = 128  # of each member
    members: int = 3  # networks side by side, which train apart and average their logits
    strides: Sizes = (1, 1, 2, 1, 2, 1)

    @nn.compact
    def __call__(self, x: Float[Array, "b t *f"], train: bool = False) -> Output:
        return self.read(with_motion(x.reshape(*x.shape[:2], -1), acceleration=True), train)

    @nn.nowrap
    def read(self, x: Float[Array, "b t f"], train: bool) -> Output:
        layer = partial(ConvNorm, self.members * self.width)
        x = nn.relu(layer(1, name="frames")(x.astype(self.dtype), train))
        for index, stride in enumerate(self.strides, 1):
            change = layer(5, stride, groups=self.members, name=f"layer{index}")(x, train)
            x = x[:, ::stride] + nn.relu(change)
        features = x.max(axis=1).astype(jnp.float32)
        own = features[:, None] * jnp.eye(self.members).repeat(self.width, axis=1)
        logits = classify(own, self.num_classes, self.dropout, train)
        return logits.mean(axis=1), {"features": features, "members": logits}


tcn_small = partial(TCN, width=64, strides=(1, 2, 2))
