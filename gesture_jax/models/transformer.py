"""The parts that vision transformers share (Dosovitskiy et al., 2021)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange

if TYPE_CHECKING:
    from jaxtyping import Array, Float

EMBEDDING_INIT = nn.initializers.normal(0.02)

# Trained transformers have a few very large activations, on which the fast variance loses precision.
LayerNorm = partial(nn.LayerNorm, use_fast_variance=False)


class Tokens(nn.Module):
    """A class token and then a token for each patch, all with learned positions."""

    width: int
    patch: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, images: Float[Array, "*batch h w 3"]) -> Float[Array, "*batch tokens width"]:
        patches = rearrange(images, "... (h y) (w x) c -> ... (h w) (y x c)", y=self.patch, x=self.patch)
        x = nn.Dense(self.width, self.use_bias, name="patches")(patches)
        first = self.param("class_token", EMBEDDING_INIT, (self.width,))
        x = jnp.concatenate([jnp.broadcast_to(first, x[..., :1, :].shape), x], axis=-2)
        return x + self.param("positions", EMBEDDING_INIT, x.shape[-2:])


class Block(nn.Module):
    """Self-attention, then a two-layer perceptron. Each is a residual branch that begins with a LayerNorm."""

    heads: int
    activation: Callable[[Array], Array]
    epsilon: float
    layer_scale: bool = False  # a learned gain on each branch (Touvron et al., 2021)

    @nn.compact
    def __call__(self, x: Float[Array, "*batch tokens width"]) -> Array:
        width = x.shape[-1]

        def scaled(y: Array, name: str) -> Array:
            return y * self.param(name, nn.initializers.ones, (width,)) if self.layer_scale else y

        y = LayerNorm(self.epsilon, name="norm1")(x)
        x += scaled(nn.MultiHeadAttention(self.heads, name="attention")(y), "gain1")
        y = nn.Dense(4 * width, name="fc1")(LayerNorm(self.epsilon, name="norm2")(x))
        return x + scaled(nn.Dense(width, name="fc2")(self.activation(y)), "gain2")
