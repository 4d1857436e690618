"""Chooses the form of the layers' operations."""

import jax

from gesture_jax.models.operations import AcceleratorOperations, Operations

# `with portable(True):` traces programs that need nothing of ours to run. JAX's caches tell them apart.
portable = jax.make_user_context(False)


def operations() -> Operations:
    if portable.value:
        return Operations()
    if jax.default_backend() != "cpu":
        return AcceleratorOperations()
    if jax.sharding.get_abstract_mesh().manual_axes:  # in a caller's `shard_map`, whose types kernels lack
        return Operations()
    from gesture_jax.models.cpu.operations import CpuOperations  # only a CPU needs Numba

    return CpuOperations()
