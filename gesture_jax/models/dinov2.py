"""DINOv2 (Oquab et al., 2023), an image encoder that was trained without labels."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn

from gesture_jax.models.transformer import Block, LayerNorm, Tokens

if TYPE_CHECKING:
    from jaxtyping import Array, Float

EPSILON = 1e-6


class DinoV2(nn.Module):
    """Gives the class token and then each patch's token. The defaults are ViT-S/14."""

    width: int = 384
    depth: int = 12
    heads: int = 6
    patch: int = 14

    @nn.compact
    def __call__(self, images: Float[Array, "b h w 3"]) -> Float[Array, "b tokens width"]:
        gelu = partial(nn.gelu, approximate=False)
        x = Tokens(self.width, self.patch, name="tokens")(images)
        for index in range(self.depth):
            x = Block(self.heads, gelu, EPSILON, layer_scale=True, name=f"block_{index}")(x)
        return LayerNorm(EPSILON, name="norm")(x)
