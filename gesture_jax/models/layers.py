"""The layers that the convolutional networks share. Each takes images or volumes, channels last."""

from __future__ import annotations

from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import jax.numpy as jnp

from gesture_jax.models.convolution import Sizes, accelerator_conv
from gesture_jax.models.cpu_convolution import cpu_conv
from gesture_jax.models.pooling import blur, window_max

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
        conv = cpu_conv if jax.default_backend() == "cpu" else accelerator_conv
        y = conv(x, kernel.astype(x.dtype), strides, padding)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype)
        return y


class ConvNorm(nn.Module):
    """A convolution followed by BatchNorm."""

    features: int
    window: int | Sizes = 3
    strides: int | Sizes = 1
    padded: bool = True
    groups: int = 1
    epsilon: float = 1e-5
    initial_scale: float = 1.0
    frozen: bool = False  # BatchNorm keeps its statistics, scale and bias during training
    blurred: bool = False  # average pooling before a 1x1 convolution, done after it on fewer channels

    @nn.compact
    def __call__(self, x: Float[Array, "b *space c"], train: bool) -> Float[Array, "b *out features"]:
        x = Conv(self.features, self.window, self.strides, self.padded, self.groups, name="conv")(x)
        x, norm = blur(x) if self.blurred else x, nn.BatchNorm
        if self.frozen and not self.is_initializing():
            norm = nn.map_variables(norm, "params", jax.lax.stop_gradient)
        return norm(
            use_running_average=self.frozen or not train,
            momentum=MOMENTUM,
            epsilon=self.epsilon,
            scale_init=nn.initializers.constant(self.initial_scale),
            dtype=x.dtype,
            name="norm",
        )(x)


def max_pool(
    x: Float[Array, "b *space c"], window: int | Sizes, strides: int | Sizes, padding: int | str = 0
) -> Float[Array, "b *out c"]:
    """Max pooling. `padding` is a width for both sides, or a name such as "SAME"."""
    window, strides = _per_axis(window, x), _per_axis(strides, x)
    if isinstance(padding, str):
        pads = tuple(jax.lax.padtype_to_pads(x.shape[1:-1], window, strides, padding))
    else:
        pads = ((padding, padding),) * len(window)
    return window_max(x, window, strides, pads)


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


def _per_axis(size: int | Sizes, x: Array) -> Sizes:
    return (size,) * (x.ndim - 2) if isinstance(size, int) else size
