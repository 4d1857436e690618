"""Chooses the form of the layers' operations."""

import logging
import os
from functools import cache

import jax

from gesture_jax.models.operations import AcceleratorOperations, Operations

log = logging.getLogger(__name__)

# `with portable(True):` traces programs that need nothing of ours to run. JAX's caches tell them apart.
portable = jax.make_user_context(False)


def operations() -> Operations:
    if portable.value:
        return Operations()
    if jax.default_backend() != "cpu":
        return AcceleratorOperations()
    if jax.sharding.get_abstract_mesh().manual_axes:  # in a caller's `shard_map`, whose types kernels lack
        return Operations()
    return _cpu_operations()


@cache
def _cpu_operations() -> Operations:
    if os.environ.get("GESTURE_JAX_CPU_KERNELS") == "0":
        return Operations()
    try:
        from gesture_jax.models.cpu.self_check import checked_operations  # only a CPU needs Numba

        return checked_operations()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        log.warning("The CPU kernels are off, so networks run in their slower portable form. %s", cause)
        return Operations()
