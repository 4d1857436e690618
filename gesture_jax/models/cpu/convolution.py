"""A convolution and its two gradients, each as one product with a matrix of patches."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from gesture_jax.models.convolution import Sizes, both_sides
from gesture_jax.models.cpu.patches import Sliding
from gesture_jax.models.cpu.product import gathered_product
from gesture_jax.models.cpu.vectors import ROWS

if TYPE_CHECKING:
    from jaxtyping import Array, Float


def direct_conv(
    x: Float[Array, "b *space c"], kernel: Float[Array, "*window i o"], strides: Sizes, padding: Sizes
) -> Float[Array, "b *out o"]:
    if kernel.shape[-2] < 2 * ROWS:  # one tap's channels would not fill the tiles of the kernel's gradient
        x = jnp.pad(x, [(0, 0)] * max(1, x.ndim - 3) + [*both_sides(padding[-2:]), (0, 0)])
        padding = (*padding[:-2], *(0 for _ in padding[-2:]))
    return _conv(x, kernel, Sliding(x.shape, kernel.shape[:-2], strides, both_sides(padding)))


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _conv(x: Array, kernel: Array, sliding: Sliding) -> Array:
    patches, (inputs, outputs) = sliding.forward(), kernel.shape[-2:]
    columns, shape = patches.with_channels(inputs), (*patches.shape, outputs)
    return gathered_product(x, patches.places, columns, kernel, shape, x.shape[-1] // inputs)


def _forward(x: Array, kernel: Array, sliding: Sliding) -> tuple[Array, tuple[Array, Array]]:
    return _conv(x, kernel, sliding), (x, kernel)


def kernel_gradient(x: Array, dy: Array, shape: Sizes, sliding: Sliding) -> Array:
    patches, inputs = sliding.forward(), shape[-2]
    return gathered_product(
        x, patches.with_channels(inputs), patches.places, dy, shape, x.shape[-1] // inputs
    )


def _backward(sliding: Sliding, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = saved
    patches, (inputs, outputs) = sliding.backward(dy.shape), kernel.shape[-2:]
    groups = x.shape[-1] // inputs
    columns = patches.with_channels(outputs // groups)
    dx = gathered_product(dy, patches.places, columns, kernel, x.shape, groups, turned=True)
    return dx, kernel_gradient(x, dy, kernel.shape, sliding)


_conv.defvjp(_forward, _backward)
