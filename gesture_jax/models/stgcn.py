"""ST-GCN++ (Duan et al., 2022): graph convolutions over the joints, and several branches along time."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from einops import einsum, rearrange

from gesture_jax.models.layers import BatchNorm, Conv, ConvNorm, Sizes, classify, max_pool
from gesture_jax.transforms.layout import Layout

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output

    Nodes = Float[Array, "b t joints c"]

DILATIONS = (1, 2, 3, 4)


def adjacency(layout: Layout) -> Float[np.ndarray, "3 from to"]:
    """What each joint hears from: itself, its children and its parent."""
    own = np.eye(len(layout.parents), dtype=np.float32)
    inward = own[list(layout.parents)] * (1 - own)
    return np.stack([own, inward / inward.sum(axis=0).clip(1), inward.T])


def _norm(x: Array, train: bool, name: str) -> Array:
    return BatchNorm(1e-5, 1.0, frozen=False, name=name)(x, train)


class Spatial(nn.Module):
    """The graph starts as the skeleton, and is learnt freely."""

    features: int
    layout: Layout

    @nn.compact
    def __call__(self, x: Nodes, train: bool) -> Nodes:
        graph = self.param("graph", lambda _: jnp.asarray(adjacency(self.layout))).astype(x.dtype)
        messages = rearrange(Conv(3 * self.features, 1, name="messages")(x), "b t v (k c) -> b t k v c", k=3)
        y = _norm(einsum(messages, graph, "b t k v c, k v w -> b t w c"), train, "norm")
        return nn.relu(
            y + (x if x.shape == y.shape else ConvNorm(self.features, 1, name="shortcut")(x, train))
        )


class Temporal(nn.Module):
    """Six branches: four dilated convolutions, a maximum, and the frame itself."""

    stride: int

    @nn.compact
    def __call__(self, x: Nodes, train: bool) -> Nodes:
        _, frames, _, features = x.shape
        width = features // (len(DILATIONS) + 2)
        narrow = nn.relu(ConvNorm(features - width, 1, name="narrow")(x, train))
        *inputs, pooled = jnp.split(narrow, features - width * np.arange(len(DILATIONS) + 1, 1, -1), axis=-1)
        branches = []
        for dilation, part in zip(DILATIONS, inputs, strict=True):
            padded = jnp.pad(part, ((0, 0), (dilation, dilation), (0, 0), (0, 0)))
            taps = [padded[:, tap * dilation :][:, : frames : self.stride] for tap in range(3)]
            branches.append(Conv(part.shape[-1], 1, name=f"dilated{dilation}")(jnp.concatenate(taps, -1)))
        branches.append(max_pool(jnp.pad(pooled, ((0, 0), (1, 1), (0, 0), (0, 0))), (3, 1), (self.stride, 1)))
        branches.append(Conv(width, 1, name="frame")(x[:, :: self.stride]))
        joined = nn.relu(_norm(jnp.concatenate(branches, -1), train, "norm"))
        return ConvNorm(features, 1, name="mix")(joined, train)


class Block(nn.Module):
    features: int
    stride: int
    layout: Layout
    residual: bool

    @nn.compact
    def __call__(self, x: Nodes, train: bool) -> Nodes:
        y = Temporal(self.stride, name="temporal")(
            Spatial(self.features, self.layout, name="spatial")(x, train), train
        )
        if self.residual:
            x = x[:, :: self.stride]
            y += x if x.shape == y.shape else ConvNorm(self.features, 1, name="shortcut")(x, train)
        return nn.relu(y)


class STGCN(nn.Module):
    """It reads each joint's place, bone and speed at once, where the paper trains a network on each."""

    takes = ("motion",)

    num_classes: int
    layout: Layout
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    width: int = 64  # doubles at each stride of 2
    strides: Sizes = (1, 1, 1, 1, 2, 1, 1, 2, 1, 1)

    @nn.compact
    def __call__(self, x: Float[Array, "b t joints 4"], train: bool = False) -> Output:
        places, seen = x[..., :3], x[..., 3:].clip(0, 1)
        bones = places - places[:, :, np.array(self.layout.parents)]
        speeds = jnp.diff(places, axis=1, prepend=places[:, :1])
        x = jnp.concatenate([places, bones, speeds, jnp.ones_like(seen)], axis=-1) * seen
        x = _norm(rearrange(x, "b t v c -> b t (v c)"), train, "input").reshape(x.shape).astype(self.dtype)
        width = self.width
        for index, stride in enumerate(self.strides):
            width *= stride
            x = Block(width, stride, self.layout, residual=index > 0, name=f"block{index + 1}")(x, train)
        features = x.mean(axis=(1, 2), dtype=jnp.float32)
        return classify(features, self.num_classes, self.dropout, train), {"features": features}


stgcn_small = partial(STGCN, width=24, strides=(1, 2, 2))
