"""The picture network of `recipe=best`: a PointNet sums up each frame's cloud, and a TCN reads the clip."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp

from gesture_jax.models.layers import MOMENTUM, ConvNorm, Sizes
from gesture_jax.models.tcn import TCN, with_motion

if TYPE_CHECKING:
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output


class PointNet(TCN):
    """The same layers for every point (Qi et al., 2017), then each unit's maximum and mean over the frame."""

    takes = ("cloud",)

    width: int = 256
    members: int = 1
    point_widths: Sizes = (64, 64, 64)

    @nn.compact
    def __call__(self, x: Float[Array, "b t points c"], train: bool = False) -> Output:
        x = x.astype(self.dtype)
        for index, width in enumerate(self.point_widths, 1):
            x = nn.relu(ConvNorm(width, 1, name=f"points{index}")(x, train))
        frames = jnp.concatenate([x.max(axis=2), x.mean(axis=2)], axis=-1)
        frames = nn.BatchNorm(not train, momentum=MOMENTUM, use_bias=False, name="summary")(frames)
        return self.read(with_motion(frames, acceleration=False), train)


pointnet_small = partial(PointNet, width=128, strides=(1, 2, 2), point_widths=(16, 16))
