"""The picture network of `recipe=best`: it learns points to follow, and a TCN reads their paths.

A gesture is mostly the path of a hand. Pooling over the picture forgets that path; coordinates keep it.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from gesture_jax.models.layers import MOMENTUM, ConvNorm, Sizes
from gesture_jax.models.tcn import TCN, with_motion

if TYPE_CHECKING:
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output


def _coordinates(x: Float[Array, "n h w c"]) -> Float[np.ndarray, "h w 2"]:
    return np.stack(np.meshgrid(*(np.linspace(-1, 1, size) for size in x.shape[1:3]), indexing="ij"), -1)


def follow(heat: Float[Array, "n h w k"], values: Float[Array, "n h w k"]) -> Float[Array, "n 3*k"]:
    """Under each heat map's softmax, the mean row, the mean column and the mean of its own value."""
    weights = nn.softmax(rearrange(heat, "n h w k -> n (h w) k"), axis=1)
    parts = [*rearrange(_coordinates(heat), "h w c -> c (h w) 1"), rearrange(values, "n h w k -> n (h w) k")]
    return jnp.concatenate([(weights * part).sum(axis=1) for part in parts], axis=-1)


class Keypoints(TCN):
    """The points are learnt from class labels alone."""

    patch: int = 4  # pixels
    reach: float = 0.0
    points: int = 64
    channels: int = 96
    picture_strides: Sizes = (1, 2, 1, 1)

    @nn.compact
    def __call__(self, x: Float[Array, "b t h w c"], train: bool = False) -> Output:
        batch, _, height, width, _ = x.shape
        x = x[:, :, : height - height % self.patch, : width - width % self.patch].astype(self.dtype)
        x = with_motion(rearrange(x, "b t (h i) (w j) c -> b t h w (i j c)", i=self.patch, j=self.patch))
        x = ConvNorm(self.channels, 1, name="patches")(rearrange(x, "b t h w c -> (b t) h w c"), train)
        x = nn.relu(x + nn.Dense(self.channels, dtype=self.dtype, name="place")(_coordinates(x)))
        for index, stride in enumerate(self.picture_strides, 1):
            x = nn.relu(ConvNorm(self.channels, 3, stride, name=f"picture{index}")(x, train))
        maps = [
            nn.Dense(self.points, dtype=self.dtype, use_bias=False, name=name)(x)
            for name in ("heat", "value")
        ]
        points = follow(*(one.astype(jnp.float32) for one in maps))
        points = nn.BatchNorm(not train, momentum=MOMENTUM, use_bias=False, name="points")(points)
        points = rearrange(points, "(b t) c -> b t c", b=batch)
        if train and self.reach:
            import jax

            k1, k2, k3 = jax.random.split(self.make_rng("dropout"), 3)
            gain = jnp.exp(
                self.reach
                * (
                    jax.random.uniform(k1, (batch, 1, 1), minval=-1)
                    + jax.random.uniform(k2, (batch, 1, 3), minval=-1).repeat(self.points, -1)
                )
            )
            mean = points.mean(1, keepdims=True)
            points = mean + (points - mean) * gain + self.reach * jax.random.normal(k3, mean.shape)
        return self.read(points, train)


keypoints_small = partial(
    Keypoints, width=128, strides=(1, 2, 2), points=32, channels=32, picture_strides=(1,)
)
