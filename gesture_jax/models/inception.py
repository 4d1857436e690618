"""Inception-v3 (Szegedy et al., 2016) with consensus over snippets, the network of the RGB and flow streams.

Blocks and branches keep torchvision's names, so that published weights map onto them directly.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange, reduce

from gesture_jax.models.layers import ConvNorm, Sizes, classify, max_pool

if TYPE_CHECKING:
    from collections.abc import Callable

    from jax.typing import DTypeLike
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output

ROW, COLUMN = (1, 7), (7, 1)


class Block(nn.Module):
    """Base of the blocks: the settings that all their convolutions share."""

    train: bool
    frozen: bool
    thinning: int  # divides every width

    @nn.nowrap
    def conv(
        self, x: Array, name: str, width: int, window: int | Sizes = 1, stride: int = 1, blurred: bool = False
    ) -> Array:
        """Convolution, BatchNorm and ReLU. The strided ones are unpadded."""
        layer = partial(ConvNorm, epsilon=1e-3, frozen=self.frozen, blurred=blurred, name=name)
        return nn.relu(layer(width // self.thinning, window, stride, stride == 1)(x, self.train))

    @nn.nowrap
    def chain(self, x: Array, name: str, *layers: tuple) -> Array:
        for index, layer in enumerate(layers, 1):
            x = self.conv(x, f"{name}_{index}", *layer)
        return x

    @nn.nowrap
    def pooled(self, x: Array, width: int) -> Array:
        return self.conv(x, "branch_pool", width, blurred=True)


class BlockA(Block):
    pool_width: int

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        return [
            self.conv(x, "branch1x1", 64),
            self.chain(x, "branch5x5", (48, 1), (64, 5)),
            self.chain(x, "branch3x3dbl", (64, 1), (96, 3), (96, 3)),
            self.pooled(x, self.pool_width),
        ]


class BlockB(Block):
    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        return [
            self.conv(x, "branch3x3", 384, 3, 2),
            self.chain(x, "branch3x3dbl", (64, 1), (96, 3), (96, 3, 2)),
            max_pool(x, 3, 2),
        ]


class BlockC(Block):
    width: int

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        w = self.width
        return [
            self.conv(x, "branch1x1", 192),
            self.chain(x, "branch7x7", (w, 1), (w, ROW), (192, COLUMN)),
            self.chain(x, "branch7x7dbl", (w, 1), (w, COLUMN), (w, ROW), (w, COLUMN), (192, ROW)),
            self.pooled(x, 192),
        ]


class BlockD(Block):
    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        return [
            self.chain(x, "branch3x3", (192, 1), (320, 3, 2)),
            self.chain(x, "branch7x7x3", (192, 1), (192, ROW), (192, COLUMN), (192, 3, 2)),
            max_pool(x, 3, 2),
        ]


class BlockE(Block):
    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        single = self.chain(x, "branch3x3", (384, 1))
        double = self.chain(x, "branch3x3dbl", (448, 1), (384, 3))
        return [
            self.conv(x, "branch1x1", 320),
            self.conv(single, "branch3x3_2a", 384, (1, 3)),
            self.conv(single, "branch3x3_2b", 384, (3, 1)),
            self.conv(double, "branch3x3dbl_3a", 384, (1, 3)),
            self.conv(double, "branch3x3dbl_3b", 384, (3, 1)),
            self.pooled(x, 192),
        ]


BLOCKS: dict[str, Callable[..., Block]] = {
    "Mixed_5b": partial(BlockA, pool_width=32),
    "Mixed_5c": partial(BlockA, pool_width=64),
    "Mixed_5d": partial(BlockA, pool_width=64),
    "Mixed_6a": BlockB,
    "Mixed_6b": partial(BlockC, width=128),
    "Mixed_6c": partial(BlockC, width=160),
    "Mixed_6d": partial(BlockC, width=160),
    "Mixed_6e": partial(BlockC, width=192),
    "Mixed_7a": BlockD,
    "Mixed_7b": BlockE,
    "Mixed_7c": BlockE,
}


class Inception(nn.Module):
    """Scores each snippet alone; the clip's logits and features are the means over its snippets."""

    takes = ("snippets",)

    num_classes: int
    dropout: float = 0.8
    dtype: DTypeLike = jnp.float32
    partial_bn: bool = False  # freeze every BatchNorm but the first, as TSN does when fine-tuning
    blocks: tuple[str, ...] = tuple(BLOCKS)
    thinning: int = 1
    short_stem: bool = False

    @nn.compact
    def __call__(self, clip: Float[Array, "b snippets h w c"], train: bool = False) -> Output:
        x = rearrange(clip.astype(self.dtype), "b s h w c -> (b s) h w c")
        x = self._stem(x, train)
        for name in self.blocks:
            x = jnp.concatenate(BLOCKS[name](train, self.partial_bn, self.thinning, name=name)(x), axis=-1)
        features = reduce(x.astype(jnp.float32), "(b s) h w c -> b s c", "mean", b=len(clip))
        logits = classify(features, self.num_classes, self.dropout, train)
        return logits.mean(axis=1), {"features": features.mean(axis=1)}

    @nn.nowrap
    def _stem(self, x: Array, train: bool) -> Array:
        first = partial(ConvNorm, epsilon=1e-3, name="stem")
        later = partial(ConvNorm, epsilon=1e-3, frozen=self.partial_bn)
        if self.short_stem:
            x = nn.relu(max_pool(first(16, 3, 2)(x, train), 2, 2))
            return nn.relu(max_pool(later(32, 3, name="Conv2d_2a_3x3")(x, train), 2, 2))
        x = nn.relu(first(32, 3, 2, padded=False)(x, train))
        x = nn.relu(later(32, 3, padded=False, name="Conv2d_2a_3x3")(x, train))
        x = nn.relu(max_pool(later(64, 3, name="Conv2d_2b_3x3")(x, train), 3, 2))
        x = nn.relu(later(80, 1, name="Conv2d_3b_1x1")(x, train))
        return nn.relu(max_pool(later(192, 3, padded=False, name="Conv2d_4a_3x3")(x, train), 3, 2))


inception_small = partial(Inception, blocks=("Mixed_5b", "Mixed_6a", "Mixed_7b"), thinning=4, short_stem=True)
