"""The layers that the convolutional networks share. Each takes images or volumes, channels last."""

from __future__ import annotations

from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import jax.numpy as jnp

from gesture_jax.models.backend import operations
from gesture_jax.models.convolution import Sizes

if TYPE_CHECKING:
    from jaxtyping import Array, Float

    Output = tuple[Float[Array, "b classes"], dict[str, Float[Array, "b d"]]]

MOMENTUM = 0.9  # of BatchNorm's running statistics; Linen's 0.99 lags badly on short runs


class Conv(nn.Module):
    """A convolution that computes in the dtype of its input."""

    features: int
    window: int | Sizes = 3
    strides: int | Sizes = 1
    padded: bool = True  # by half the window on both sides, whatever the stride, as in PyTorch
    groups: int = 1
    use_bias: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "b *space c"]) -> Float[Array, "b *out features"]:
        window, strides = _per_axis(self.window, x), _per_axis(self.strides, x)
        padding = tuple(size // 2 if self.padded else 0 for size in window)
        shape = (*window, x.shape[-1] // self.groups, self.features)
        kernel = self.param("kernel", nn.initializers.variance_scaling(2, "fan_in", "uniform"), shape)
        y = _not_empty(operations().conv(x, kernel.astype(x.dtype), strides, padding))
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype)
        return y


class BatchNorm(nn.Module):
    """Equal to Linen's. As one factor and one shift for each channel, its gradient takes fewer passes."""

    epsilon: float
    initial_scale: float
    frozen: bool  # it keeps its statistics, scale and bias during training

    @nn.compact
    def __call__(self, x: Float[Array, "*any c"], train: bool) -> Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.constant(self.initial_scale), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        running = (
            self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32),
            self.variable("batch_stats", "var", jnp.ones, shape, jnp.float32),
        )
        mean, variance = (variable.value for variable in running)
        if self.frozen:
            scale, bias = jax.lax.stop_gradient((scale, bias))
        elif train:
            mean, square = operations().power_sums(x) / (x.size / shape[0])
            variance = jnp.maximum(square - mean**2, 0)
            for variable, value in zip(running, (mean, variance), strict=True):
                if not self.is_initializing():
                    variable.value = MOMENTUM * variable.value + (1 - MOMENTUM) * value
        factor = scale * jax.lax.rsqrt(variance + self.epsilon)
        return operations().affine(x, factor, bias - mean * factor)


class ConvNorm(nn.Module):
    """A convolution followed by BatchNorm."""

    features: int
    window: int | Sizes = 3
    strides: int | Sizes = 1
    padded: bool = True
    groups: int = 1
    epsilon: float = 1e-5
    initial_scale: float = 1.0
    frozen: bool = False
    blurred: bool = False  # average pooling before a 1x1 convolution, done after it on fewer channels

    @nn.compact
    def __call__(self, x: Float[Array, "b *space c"], train: bool) -> Float[Array, "b *out features"]:
        x = Conv(self.features, self.window, self.strides, self.padded, self.groups, name="conv")(x)
        x = operations().blur(x) if self.blurred else x
        return BatchNorm(self.epsilon, self.initial_scale, self.frozen, name="norm")(x, train)


def max_pool(
    x: Float[Array, "b *space c"], window: int | Sizes, strides: int | Sizes, padding: int | str = 0
) -> Float[Array, "b *out c"]:
    """Max pooling. `padding` is a width for both sides, or a name such as "SAME"."""
    window, strides = _per_axis(window, x), _per_axis(strides, x)
    if isinstance(padding, str):
        pads = tuple(jax.lax.padtype_to_pads(x.shape[1:-1], window, strides, padding))
    else:
        pads = ((padding, padding),) * len(window)
    return _not_empty(operations().window_max(x, window, strides, pads))


class Dropout(nn.Module):
    """Dropout whose rate may be traced, so that runs with different rates share a compiled program."""

    @nn.compact
    def __call__(self, x: Array, rate: float | Array, train: bool) -> Array:
        if not train or (isinstance(rate, int | float) and not rate):
            return x
        kept = jax.random.bernoulli(self.make_rng("dropout"), 1 - rate, x.shape)
        return jnp.where(kept, x / (1 - rate), 0).astype(x.dtype)


def classify(features: Float[Array, "*b d"], classes: int, dropout: float, train: bool) -> Array:
    """Dropout and the classifier "head" of the calling module, in float32."""
    return nn.Dense(classes, dtype=jnp.float32, name="head")(Dropout()(features, dropout, train))


def _not_empty(y: Array) -> Array:
    if 0 in y.shape[1:]:
        raise ValueError("a layer's input is smaller than its window")
    return y


def _per_axis(size: int | Sizes, x: Array) -> Sizes:
    return (size,) * (x.ndim - 2) if isinstance(size, int) else size
