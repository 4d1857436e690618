"""Fits the kernels to the layers: any dtype, and a batch that may be spread over several devices."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from gesture_jax.models.convolution import Padding, Sizes, merge_groups, plain_conv
from gesture_jax.models.cpu import channels, lstm, winograd
from gesture_jax.models.cpu.convolution import direct_conv
from gesture_jax.models.cpu.ffi import opaque
from gesture_jax.models.cpu.patches import MOST_TAPS, Sliding
from gesture_jax.models.cpu.pooling import sliding_max
from gesture_jax.models.cpu.vectors import LANES
from gesture_jax.models.operations import Operations

if TYPE_CHECKING:
    from collections.abc import Callable

    from jaxtyping import Array

    from gesture_jax.models.recurrence import Layer


def _on_each_device(function: Callable[..., Array], batch: Array, *shared: Array) -> Array:
    """XLA cannot divide a kernel's work, and would give the whole batch to every device."""
    arrays = [jnp.asarray(array, jnp.float32) for array in (batch, *shared)]
    mesh = max((jax.typeof(array).sharding.mesh for array in arrays), key=lambda mesh: mesh.size)
    if mesh.size > 1 and not len(batch) % mesh.size:
        spread = PartitionSpec(mesh.axis_names)
        specs = (spread, *[PartitionSpec()] * len(shared))
        function = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=spread, check_vma=False)
    return function(*arrays)


class CpuOperations(Operations):
    def conv(self, x: Array, kernel: Array, strides: Sizes, padding: Sizes) -> Array:
        # XLA's checks of the shapes come first, since the kernels trust them.
        y = jax.eval_shape(lambda: plain_conv(x, kernel.astype(x.dtype), strides, padding))
        if not y.size or sum(kernel.shape[:-2]) > MOST_TAPS:
            return super().conv(x, kernel, strides, padding)

        def local(x: Array, kernel: Array) -> Array:
            if winograd.pays(x, kernel, strides, padding):
                return winograd.winograd_conv(x, kernel, padding)
            return direct_conv(x, kernel, strides, padding)

        return _on_each_device(local, x, merge_groups(kernel, x.shape[-1], LANES)).astype(x.dtype)

    def window_max(self, x: Array, window: Sizes, strides: Sizes, padding: Padding) -> Array:
        if sum(window) > MOST_TAPS or not Sliding(x.shape, window, strides, padding).forward().places.size:
            return super().window_max(x, window, strides, padding)

        def local(x: Array) -> Array:
            return sliding_max(x, Sliding(x.shape, window, strides, padding))

        return _on_each_device(local, x).astype(x.dtype)

    def blur(self, x: Array) -> Array:
        return self.conv(x, jnp.full((3, 3, 1, x.shape[-1]), 1 / 9), (1, 1), (1, 1))

    def power_sums(self, x: Array) -> Array:
        return _on_each_device(lambda x: channels.power_sums(x)[None], x).sum(axis=0)

    def affine(self, x: Array, factor: Array, shift: Array) -> Array:
        return _on_each_device(channels.affine, x, factor, shift).astype(x.dtype)

    def materialize(self, x: Array) -> Array:
        return _on_each_device(opaque, x).astype(x.dtype)

    def lstm(self, x: Array, layers: list[Layer]) -> Array:
        for kernel, bias, recurrent in layers:
            given = self.conv(x, kernel[None], (1,), (0,))
            x = _on_each_device(lstm.recur, given, recurrent, bias).astype(x.dtype)
        return x
