"""The stacked hourglass (Newell et al., 2016), which finds a person's joints in a picture."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange, repeat

from gesture_jax.models.layers import Conv, ConvNorm, max_pool
from gesture_jax.models.resnet import Block
from gesture_jax.transforms.body import LAYOUTS

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float, UInt8

JOINTS = len(LAYOUTS["h36m"].joints)
STRIDE = 4  # pixels to a cell of the heat maps
PEAK = 2.5  # cells; a joint is the mean of its heat map this near the maximum


class Hourglass(nn.Module):
    """Gives each stack's heat maps, as logits over the cells."""

    stacks: int = 8
    width: int = 256
    depth: int = 4  # how often each hourglass halves its input
    expansion: int = 2
    stem_window: int = 7
    stem_blocks: bool = True
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, image: UInt8[Array, "b h w 3"], train: bool = False) -> Float[Array, "b s h/4 w/4 j"]:
        def block(x: Array, width: int = self.width) -> Array:
            return Block(width // self.expansion, self.expansion, 1, 1, initial_scale=0.3)(x, train)

        def hourglass(x: Array, depth: int) -> Array:
            low = block(max_pool(x, 2, 2))
            low = block(hourglass(low, depth - 1) if depth > 1 else block(low))
            return block(x) + repeat(low, "b h w c -> b (h 2) (w 2) c")

        x = (image / 128 - 0.5).astype(self.dtype)
        if self.stem_blocks:
            x = nn.relu(ConvNorm(self.width // 4, self.stem_window, 2, name="stem")(x, train))
            x = block(max_pool(block(x, self.width // 2), 2, 2), self.width // 2)
        else:
            x = nn.relu(ConvNorm(self.width // 2, self.stem_window, 2, name="stem")(x, train))
            x = nn.relu(ConvNorm(self.width, 3, 2)(x, train))
        x, maps = block(x), []
        for stack in range(self.stacks):
            features = nn.relu(ConvNorm(self.width, 1)(hourglass(x, self.depth), train))
            maps.append(nn.Dense(JOINTS, dtype=jnp.float32, name=f"head{stack + 1}")(features))
            if stack < self.stacks - 1:
                found = jnp.concatenate([features, maps[-1].astype(self.dtype) / 8], axis=-1)
                x += Conv(self.width, 1)(found)
        return jnp.stack(maps, axis=1)


def cell_centres(height: int, width: int) -> Float[Array, "cells 2"]:
    """Each cell's x and y in the input's pixels, row by row."""
    rows, columns = jnp.divmod(jnp.arange(height * width), width)
    return (jnp.stack([columns, rows], axis=-1) + 0.5) * STRIDE - 0.5


def read_joints(maps: Float[Array, "b h w j"]) -> tuple[Float[Array, "b j 2"], Float[Array, "b j"]]:
    """Each joint's x and y in the input's pixels, and the probability that it lies there."""
    centres = cell_centres(*maps.shape[1:3])
    heat = nn.softmax(rearrange(maps, "b h w j -> b j (h w)"))
    offsets = centres - centres[heat.argmax(axis=-1)][:, :, None]
    heat *= jnp.linalg.norm(offsets, axis=-1) < PEAK * STRIDE
    confidence = heat.sum(axis=-1)
    return jnp.sum(heat[..., None] * centres, axis=2) / confidence[..., None], confidence


hourglass_small = partial(
    Hourglass, stacks=2, width=32, depth=3, expansion=1, stem_window=5, stem_blocks=False
)
