"""The heavy operations behind the layers. Each back end has its own form of them, with equal values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp

from gesture_jax.models import convolution, pooling, recurrence
from gesture_jax.models.convolution import Padding, Sizes

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class Operations:
    """In XLA's ordinary operations, which any runtime can take."""

    def conv(self, x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> Array:
        conv = convolution.by_frames if len(strides) == 3 else convolution.plain_conv  # jax2onnx has no 3D
        return conv(x, kernel, strides, padding)

    def window_max(self, x: Array, window: Sizes, strides: Sizes, padding: Padding) -> Array:
        return pooling.window_max(x, window, strides, padding)

    def blur(self, x: Array) -> Array:
        return pooling.blur(x)

    def power_sums(self, x: Float[Array, "*any c"]) -> Float[Array, "2 c"]:
        """Each channel's sum and sum of squares, in float32."""
        x, axes = x.astype(jnp.float32), range(x.ndim - 1)
        return jnp.stack([x.sum(axes), jnp.square(x).sum(axes)])

    def affine(
        self, x: Float[Array, "*any c"], factor: Float[Array, " c"], shift: Float[Array, " c"]
    ) -> Array:
        return (x * factor + shift).astype(x.dtype)

    def materialize(self, x: Array) -> Array:
        """Stops XLA from recomputing x at each use, as it would along a chain of residual sums on a CPU."""
        return x

    def lstm(self, x: Float[Array, "b t f"], layers: list[recurrence.Layer]) -> Float[Array, "b t w"]:
        return recurrence.layer_by_layer(x.swapaxes(0, 1), layers).swapaxes(0, 1)


class AcceleratorOperations(Operations):
    def conv(self, x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> Array:
        return convolution.accelerator_conv(x, kernel, strides, padding)

    def lstm(self, x: Array, layers: list[recurrence.Layer]) -> Array:
        return recurrence.wavefront(x.swapaxes(0, 1), layers).swapaxes(0, 1)
