"""RefineNet (Lin et al., 2017), which labels every pixel with a body part."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange

from gesture_jax.models.layers import Conv, ConvNorm, Sizes, max_pool
from gesture_jax.models.resnet import Block
from gesture_jax.transforms.body import PARTS

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float, UInt8

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
BRANCH = 0.25  # scales residual branches, whose sum would otherwise explode without BatchNorm


def resize(x: Float[Array, "b h w c"], size: Sizes) -> Float[Array, "b *size c"]:
    return jax.image.resize(x, (len(x), *size, x.shape[-1]), "linear", precision=jax.lax.Precision.DEFAULT)


class Backbone(nn.Module):
    """The stages of a 2D ResNet or ResNeXt, at strides 4, 8, 16 and so on."""

    depths: Sizes
    width: int = 64
    expansion: int = 1
    groups: int = 1
    frozen: bool = False  # the stem and the first stage keep their weights and statistics

    @nn.compact
    def __call__(self, x: Float[Array, "b h w 3"], train: bool) -> list[Array]:
        x = ConvNorm(64, 7, 2, name="stem")(x, train and not self.frozen)
        x, stages = nn.relu(max_pool(x, 3, 2, 1)), []
        for stage, depth in enumerate(self.depths):
            frozen = self.frozen and not stage
            block = partial(Block, self.width * 2**stage, self.expansion, self.groups, initial_scale=0.0)
            for index in range(depth):
                stride = 2 if stage and not index else 1
                x = block(stride, name=f"layer{stage + 1}_{index}")(x, train and not frozen)
            x = jax.lax.stop_gradient(x) if frozen else x
            stages.append(x)
        return stages


class Refinement(nn.Module):
    """Residual convolution units, fusion with the coarser stage, chained residual pooling, an output unit."""

    width: int
    units: int
    pools: int
    window: int  # of the convolutions outside the units

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], coarser: Array | None) -> Float[Array, "b h w width"]:
        conv = partial(Conv, self.width, self.window)
        x = residual_units(conv()(x), self.units)
        if coarser is not None:
            x = (conv()(x) + resize(conv()(residual_units(coarser, self.units - 1)), x.shape[1:3])) / 2
        pooled = x = nn.relu(x)
        for _ in range(self.pools):
            pooled = BRANCH * conv()(max_pool(pooled, 5, 1, 2))
            x += pooled
        return residual_units(x, 1)


def residual_units(x: Float[Array, "b h w c"], count: int) -> Float[Array, "b h w c"]:
    conv = partial(Conv, x.shape[-1], use_bias=True)
    for _ in range(count):
        x += BRANCH * conv()(nn.relu(conv()(nn.relu(x))))
    return x


class RefineNet(nn.Module):
    """Gives logits for the background and 12 parts, at half the input's resolution."""

    depths: Sizes = (3, 4, 23, 3)
    backbone_width: int = 128
    expansion: int = 2
    groups: int = 32
    frozen: bool = False
    widths: Sizes = (256, 256, 256, 512)  # of the refinements, finest first
    units: int = 2
    pools: int = 2
    window: int = 3
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, image: UInt8[Array, "b h w 3"], train: bool = False
    ) -> Float[Array, "b h/2 w/2 parts"]:
        x = ((image - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_STD)).astype(self.dtype)
        shape = self.depths, self.backbone_width, self.expansion, self.groups
        stages = Backbone(*shape, self.frozen, name="backbone")(x, train)
        refined: Any = None
        for level, width in reversed(list(enumerate(self.widths))):
            refine = Refinement(width, self.units, self.pools, self.window, name=f"refine{level + 1}")
            refined = refine(stages[level], refined)
        x = nn.relu(residual_units(refined, 2 * (self.units - 1)))
        # Each cell labels its four quarters, since an arm is hardly wider than a cell.
        head = nn.Dense(4 * len(PARTS), dtype=jnp.float32, kernel_init=nn.initializers.zeros, name="head")
        return rearrange(head(x), "b h w (i j c) -> b (h i) (w j) c", i=2, j=2)


_resnet = partial(RefineNet, backbone_width=64, groups=1)
refinenet_resnet50 = partial(_resnet, depths=(3, 4, 6, 3), expansion=4)
refinenet_small = partial(_resnet, depths=(2, 2, 2), expansion=1, widths=(32, 48, 96), units=1, window=1)
