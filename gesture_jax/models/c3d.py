"""C3D (Tran et al., 2015), the network of the depth and saliency streams."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange, reduce

from gesture_jax.models.layers import Conv, ConvNorm, Dropout, Sizes, classify, max_pool

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output


class C3D(nn.Module):
    """Stages of 3x3x3 convolutions and max pooling, then dense layers or, without any, a global average."""

    takes = ("volume",)

    num_classes: int
    dropout: float = 0.5
    dtype: DTypeLike = jnp.float32
    stages: tuple[Sizes, ...] = ((64,), (128,), (256, 256), (512, 512), (512, 512))
    pools: tuple[Sizes, ...] = ((1, 2, 2), (2, 2, 2), (2, 2, 2), (2, 2, 2), (2, 2, 2))
    dense: Sizes = (4096, 4096)
    stem_strides: Sizes = (1, 1, 1)
    batch_norm: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "b t h w c"], train: bool = False) -> Output:
        x = x.astype(self.dtype)
        for stage, (widths, pool) in enumerate(zip(self.stages, self.pools, strict=True), 1):
            for index, (letter, width) in enumerate(zip("abc", widths, strict=False)):
                first = stage == 1 and index == 0
                name, strides = ("stem", self.stem_strides) if first else (f"conv{stage}{letter}", (1, 1, 1))
                x = nn.relu(x) if index else x
                if self.batch_norm:
                    x = ConvNorm(width, strides=strides, name=name)(x, train)
                else:
                    x = Conv(width, strides=strides, use_bias=True, name=name)(x)
            x = nn.relu(max_pool(x, pool, pool, "SAME_LOWER"))  # they commute; this order is cheaper

        x = rearrange(x, "b t h w c -> b (t h w c)") if self.dense else reduce(x, "b t h w c -> b c", "mean")
        for index, width in enumerate(self.dense):
            x = Dropout()(x, self.dropout, train) if index else x
            x = nn.relu(nn.Dense(width, dtype=self.dtype, name=f"fc{index + 6}")(x))
        features = x.astype(jnp.float32)
        return classify(features, self.num_classes, self.dropout, train), {"features": features}


c3d_small = partial(
    C3D,
    stages=((16,), (32,), (64,), (96, 128)),
    pools=((2, 2, 2), (1, 2, 2), (2, 2, 2), (1, 1, 1)),
    dense=(),
    stem_strides=(1, 2, 2),
    batch_norm=True,
)
