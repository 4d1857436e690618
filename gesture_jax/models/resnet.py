"""3D ResNet and ResNeXt (Hara et al., 2018), the network of the person and body-part streams."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from einops import reduce

from gesture_jax.models.backend import operations
from gesture_jax.models.layers import ConvNorm, Sizes, classify, max_pool

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output


class Block(nn.Module):
    """A residual block: a bottleneck, or two 3x3x3 convolutions if `expansion` is 1."""

    width: int
    expansion: int
    groups: int
    stride: int
    initial_scale: float  # of the residual branch

    @nn.compact
    def __call__(self, x: Float[Array, "b t h w c"], train: bool) -> Array:
        features = self.width * self.expansion
        last = partial(ConvNorm, features, initial_scale=self.initial_scale)
        if self.expansion == 1:
            y = nn.relu(ConvNorm(self.width, 3, self.stride, name="conv1")(x, train))
            y = last(3, name="conv2")(y, train)
        else:
            y = nn.relu(ConvNorm(self.width, 1, name="conv1")(x, train))
            y = nn.relu(ConvNorm(self.width, 3, self.stride, groups=self.groups, name="conv2")(y, train))
            y = last(1, name="conv3")(y, train)
        if self.stride > 1 or x.shape[-1] != features:
            x = ConvNorm(features, 1, self.stride, name="shortcut")(x, train)
        return operations().materialize(nn.relu(x + y))


class ResNet3D(nn.Module):
    """A stem, stages of residual blocks that each halve time and space, and a global average."""

    takes = ("volume",)

    num_classes: int
    depths: Sizes
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    width: int = 64  # inside the first stage's blocks; it doubles with each stage
    expansion: int = 1
    groups: int = 1
    stem_width: int = 64
    stem_window: Sizes = (7, 7, 7)
    pool_window: int = 3
    initial_scale: float = 0.0  # each block starts as its shortcut, which steadies a deep network

    @nn.compact
    def __call__(self, x: Float[Array, "b t h w c"], train: bool = False) -> Output:
        x = ConvNorm(self.stem_width, self.stem_window, (1, 2, 2), name="stem")(x.astype(self.dtype), train)
        x = nn.relu(max_pool(x, self.pool_window, 2, (self.pool_window - 1) // 2))
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                stride = 2 if stage and not index else 1
                name = f"layer{stage + 1}_{index}"
                width = self.width * 2**stage
                x = Block(width, self.expansion, self.groups, stride, self.initial_scale, name=name)(x, train)
        features = reduce(x.astype(jnp.float32), "b t h w c -> b c", "mean")
        return classify(features, self.num_classes, self.dropout, train), {"features": features}


resnet18 = partial(ResNet3D, depths=(2, 2, 2, 2))
resnet50 = partial(ResNet3D, depths=(3, 4, 6, 3), expansion=4)
resnext101 = partial(ResNet3D, depths=(3, 4, 23, 3), width=128, expansion=2, groups=32)
resnext_small = partial(
    ResNet3D,
    depths=(1, 1, 1),
    width=16,
    expansion=2,
    groups=4,
    stem_width=16,
    stem_window=(3, 3, 3),
    pool_window=2,
    initial_scale=1.0,
)
