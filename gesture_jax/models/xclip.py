"""The video encoder of X-CLIP (Ni et al., 2022): CLIP's image encoder, with attention across frames."""

from __future__ import annotations

from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp

from gesture_jax.models.transformer import EMBEDDING_INIT, Block, LayerNorm, Tokens

if TYPE_CHECKING:
    from jaxtyping import Array, Float

EPSILON = 1e-5
HEAD_WIDTH = 64


def quick_gelu(x: Array) -> Array:
    return x * nn.sigmoid(1.702 * x)


class CrossFrameBlock(nn.Module):
    """The frames' class tokens attend to each other, and each frame reads the result as one more token."""

    heads: int

    @nn.compact
    def __call__(self, x: Float[Array, "b t tokens width"]) -> Array:
        message = nn.Dense(x.shape[-1], name="message_fc")(x[:, :, 0])
        normed = LayerNorm(EPSILON, name="message_norm")(message)
        message += nn.MultiHeadAttention(self.heads, name="message_attention")(normed)
        x = jnp.concatenate([x, message[:, :, None]], axis=2)
        return Block(self.heads, quick_gelu, EPSILON, name="frame")(x)[:, :, :-1]


class XClip(nn.Module):
    """Gives a vector for each frame; their mean is X-CLIP's video embedding. The defaults are ViT-B/32."""

    width: int = 768
    depth: int = 12
    patch: int = 32
    features: int = 512

    @nn.compact
    def __call__(self, clips: Float[Array, "b t h w 3"]) -> Float[Array, "b t features"]:
        x = Tokens(self.width, self.patch, use_bias=False, name="tokens")(clips)
        x = LayerNorm(EPSILON, name="first_norm")(x)
        for index in range(self.depth):
            x = CrossFrameBlock(self.width // HEAD_WIDTH, name=f"block_{index}")(x)
        x = LayerNorm(EPSILON, name="last_norm")(x[:, :, 0])
        x = nn.Dense(self.features, use_bias=False, name="projection")(x)

        # The multi-frame integration transformer.
        timed = x + self.param("times", EMBEDDING_INIT, x.shape[1:])
        return x + Block(self.features // HEAD_WIDTH, quick_gelu, EPSILON, name="integration")(timed)
