"""The joints' network in `recipe=best`: three TCNs, which read the joints' places, bones and distances.

Each kind of feature suits other data, so each member learns alone and their logits are averaged.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from gesture_jax.models.layers import ConvNorm, Sizes, classify
from gesture_jax.transforms.layout import Layout

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Bool, Float

    from gesture_jax.models.layers import Output

    Series = Float[Array, "*axes b t n"]

MOST_PAIRS = 512  # of joints whose distances are read


# In float32 on every device, since a finger's bone is short beside the distance to it.
_product = partial(jnp.matmul, precision="highest")


def _between(places: Series, seen: Series, a: np.ndarray, b: np.ndarray) -> tuple[Series, Series]:
    """The vectors from the joints `b` to the joints `a`, and how well both ends are seen."""
    starts, ends = (np.eye(places.shape[-1], dtype=np.float32)[:, joints] for joints in (b, a))
    return _product(places, ends - starts), _product(seen, ends) * _product(seen, starts)


def _length(vectors: Series, least: float = 1e-4) -> Series:
    x, y, z = vectors
    return jnp.sqrt(x * x + y * y + z * z + least**2)


def _mean(values: Series, seen: Series) -> Series:
    return (values * seen).sum(axis=-2, keepdims=True) / jnp.maximum(seen.sum(axis=-2, keepdims=True), 1e-3)


def _before(values: Series) -> Series:
    return jnp.concatenate([values[..., :1, :], values[..., :-1, :]], axis=-2)


def _speed(values: Series, seen: Series) -> Series:
    """Per eighth of the clip."""
    return (values - _before(values)) * (values.shape[-2] / 8) * seen * _before(seen)


def _channels(*parts: Series) -> Float[Array, "b t channels"]:
    return jnp.concatenate([plane for part in parts for plane in (part if part.ndim == 4 else [part])], -1)


def _pairs(wanted: Bool[np.ndarray, "joints joints"]) -> tuple[np.ndarray, np.ndarray]:
    a, b = np.nonzero(np.triu(wanted, 1))
    kept = np.linspace(0, len(a) - 1, min(len(a), MOST_PAIRS)).astype(int)
    return a[kept], b[kept]


def features(x: Float[Array, "b t joints 4"], layout: Layout) -> list[Float[Array, "b t _"]]:
    """What each member reads. Shapes are measured in the mean bone of their own tree, such as a hand."""
    planes = rearrange(x, "b t j c -> c b t j")
    places, seen = planes[:3], planes[3].clip(0, 1)
    joints, parents, roots = np.arange(len(layout.joints)), np.array(layout.parents), np.array(layout.roots)
    same_tree, trees = roots[:, None] == roots, np.unique(roots)
    bones, whole = _between(places, seen, joints, parents)
    lengths, counts = (
        _product(each.sum(axis=1), same_tree.astype(np.float32)) for each in (_length(bones) * whole, whole)
    )
    sizes = jnp.maximum(lengths / jnp.maximum(counts, 1e-3), 1e-3)[:, None]

    path, there = places[..., trees], seen[..., trees]
    travel = [(path - _mean(path, there)) * there, _speed(path, there), there]
    directions = bones / sizes / _length(bones / sizes, 0.14)
    by_bones = [
        directions * whole,
        (directions - _mean(directions, whole)) * whole,
        _speed(directions, whole),
    ]
    a, b = _pairs(same_tree)
    apart, both = _between(places, seen, a, b)
    by_distances = [(distances := _length(apart) / sizes[..., a] / 2 - 1) * both]

    if len(trees) == 1:
        mean, speed = _mean(places, seen), _speed(places, seen)
        by_places = [(places - 0.6 * mean) * seen, (places - mean) * seen, speed, speed - _before(speed)]
        by_distances.append(_speed(distances, both))
    else:  # a finger would be lost beside the way of its hand, so shapes and places are read apart
        is_end = ~np.isin(joints, parents) | (roots == joints)
        ends, ends_seen = 2 * places[..., joints[is_end]], seen[..., joints[is_end]]
        shapes, known = _between(places, seen, joints, roots)
        by_places = [
            ends * ends_seen,
            _speed(ends, ends_seen),
            0.4 * shapes / sizes * known,
            directions * whole,
        ]
        gaps, near = _between(places, seen, *_pairs(~same_tree & is_end & is_end[:, None]))
        by_distances.append(3 * jnp.exp(-2 * _length(gaps)) * near)
        travel = [2 * each for each in (path * there, *travel)]
    return [_channels(*by_places), _channels(*by_bones, *travel), _channels(*by_distances, *travel)]


class GeometricTCN(nn.Module):
    """Residual convolutions along time, then each unit's maximum and its mean over each half of the clip."""

    takes = ("motion",)

    num_classes: int
    layout: Layout
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    width: int = 144  # of each member
    strides: Sizes = (1, 2, 1, 2)

    @nn.compact
    def __call__(self, x: Float[Array, "b t joints 4"], train: bool = False) -> Output:
        inputs = features(x, self.layout)
        members = len(inputs)
        frames = [
            ConvNorm(self.width, 1, name=f"frames{n}")(each.astype(self.dtype), train)
            for n, each in enumerate(inputs, 1)
        ]
        x = nn.relu(jnp.concatenate(frames, axis=-1))
        for index, stride in enumerate(self.strides, 1):
            change = ConvNorm(x.shape[-1], 5, stride, groups=members, name=f"layer{index}")(x, train)
            x = x[:, ::stride] + nn.relu(change)
        x, half = x.astype(jnp.float32), (x.shape[1] + 1) // 2
        pooled = jnp.concatenate([x.max(axis=1), x[:, :half].mean(axis=1), x[:, -half:].mean(axis=1)], -1)
        own = pooled[:, None] * np.tile(np.eye(members, dtype=np.float32).repeat(self.width, axis=1), 3)
        logits = classify(own, self.num_classes, self.dropout, train)
        return logits.mean(axis=1), {"features": pooled, "members": logits}


geometric_small = partial(GeometricTCN, width=96, strides=(1, 2, 2))
