"""Holds every kernel to the portable form on one small input, before a process relies on them."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jaxlib
import numpy as np

from gesture_jax.models.convolution import Sizes
from gesture_jax.models.cpu import ffi, winograd
from gesture_jax.models.cpu.compiling import CacheEntry
from gesture_jax.models.cpu.operations import CpuOperations
from gesture_jax.models.cpu.vectors import LANES, ROWS
from gesture_jax.models.operations import Operations

TOLERANCE = 1e-3
_UNOPTIMISED = {"xla_backend_optimization_level": 0}  # compiling takes far longer than running


def checked_operations() -> CpuOperations:
    """Raises an exception if the kernels cannot run here, or give other values. A pass is remembered."""
    ffi.check_version()
    passed = CacheEntry(f"passed_with_jax_{jax.__version__}_jaxlib_{jaxlib.__version__}")
    if not passed.load():
        with ThreadPoolExecutor(1) as thread:  # a new thread is outside the caller's trace and mesh
            thread.submit(_compare).result()
        passed.save()
    return CpuOperations()


class _WinogradOperations(CpuOperations):
    """Takes Winograd's form even where, as here, the input is too small for it to pay."""

    def conv(self, x: Any, kernel: Any, strides: Sizes, padding: Sizes) -> Any:
        if len(strides) == 2:
            return winograd.winograd_conv(x, kernel, padding)
        return super().conv(x, kernel, strides, padding)


def _run_every_kernel(operations: Operations, x: Any, kernel: Any) -> dict[str, Any]:
    layer = kernel[0, 0, :, :4], kernel[0, 1, 0, :4], kernel[0, 2, :1, :4]
    pooled, pooling_gradient = jax.vjp(lambda x: operations.window_max(x, (2,), (2,), ((1, 0),)), x[:, 0])
    hidden, lstm_gradient = jax.vjp(lambda x: operations.lstm(x, [layer]), x[:, 0])
    return {
        "convolution": operations.conv(x, kernel, (1, 1), (1, 1)),
        "max pooling": pooled,
        "max pooling's gradient": pooling_gradient(pooled)[0],
        "BatchNorm": operations.power_sums(operations.materialize(x)),
        "the LSTM": hidden,
        "the LSTM's gradient": lstm_gradient(hidden)[0],
    }


def _compare() -> None:
    def both(*inputs: Any) -> list[dict[str, Any]]:
        return [_run_every_kernel(form, *inputs) for form in (_WinogradOperations(), Operations())]

    rng = np.random.default_rng(0)
    x = rng.standard_normal((2 * ROWS, 3, 3, LANES), np.float32)  # enough clips for two threads
    kernel = rng.standard_normal((3, 3, LANES, LANES), np.float32) / LANES
    ours, portable = jax.device_get(jax.jit(both, compiler_options=_UNOPTIMISED)(x, kernel))
    for name, expected in portable.items():
        if not np.allclose(ours[name], expected, rtol=0, atol=TOLERANCE * np.abs(expected).max()):
            raise RuntimeError(f"{name} differs from the portable form")
