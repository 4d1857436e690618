"""How state and batches lie on the devices."""

from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental.mesh_utils import create_device_mesh
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from gesture_jax.errors import UserError
from gesture_jax.runtime import hosts

AXES = ("data", "fsdp")
_USABLE_BYTES = 7 * 2**30  # of a device of 8 GiB
_MIN_SHARDED = 2**14  # gathering a smaller array costs more than keeping copies of it


def make_mesh(fsdp: int = 1) -> Mesh:
    """All devices take a share of each batch; groups of `fsdp` devices also share one copy of the state."""
    if jax.process_count() != hosts.count():
        raise UserError(
            f"The devices belong to {jax.process_count()} host(s), but the job has {hosts.count()}. On a TPU "
            "pod, set GESTURE_JAX_COORDINATOR=auto on every host. Elsewhere, check the drivers of each."
        )
    devices = jax.devices()
    if len(devices) % fsdp:
        raise UserError(f"fsdp is {fsdp}, but it must divide the number of devices, {len(devices)}.")
    # `jax.make_mesh` refuses GPUs on several nodes, and most shapes on v5p and v6e.
    grid = create_device_mesh((len(devices) // fsdp, fsdp), devices, allow_split_physical_axes=True)
    return Mesh(grid, AXES, axis_types=(AxisType.Auto,) * 2)


@cache
def memory_multiple(mesh: Mesh | AbstractMesh) -> int:
    """How many times each device holds what one of 8 GiB does. A CPU counts as one."""
    stats = mesh.local_devices[0].memory_stats() if isinstance(mesh, Mesh) else None
    return min(hosts.gather(max(1, (stats or {}).get("bytes_limit", 0) // _USABLE_BYTES)))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def batch_sharding(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(AXES))


def state_sharding(state: Any, mesh: Mesh) -> Any:
    """Splits each large array over the `fsdp` axis, along its longest dimension that divides."""

    def split(array: jax.ShapeDtypeStruct) -> NamedSharding:
        fitting = [axis for axis, size in enumerate(array.shape) if size % mesh.shape["fsdp"] == 0]
        if mesh.shape["fsdp"] == 1 or not fitting or np.prod(array.shape) < _MIN_SHARDED:
            return replicated(mesh)
        return NamedSharding(mesh, PartitionSpec(*[None] * max(fitting, key=array.shape.__getitem__), "fsdp"))

    return jax.tree.map(split, state)


def local_rows(mesh: Mesh, batch_size: int) -> list[int]:
    """The rows of a batch that this host's devices take."""
    parts = batch_sharding(mesh).addressable_devices_indices_map((batch_size,)).values()
    return sorted(row for part in parts for row in range(batch_size)[part[0]])  # type: ignore[index]


def spread(batch: Any, mesh: Mesh, batch_size: int) -> Any:
    """Puts a batch on the devices. A host may give all of its rows, or only its `local_rows`."""
    sharding = batch_sharding(mesh)
    return jax.tree.map(
        lambda x: jax.make_array_from_process_local_data(sharding, x, (batch_size, *x.shape[1:])), batch
    )


def place(tree: Any, shardings: Any) -> Any:
    """Puts arrays that every host has on the devices. `device_put` would compare the hosts' copies first."""

    def put(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
        return jax.make_array_from_callback(array.shape, sharding, np.asarray(array).__getitem__)

    return jax.tree.map(put, tree, jax.tree.broadcast(shardings, tree))


def fetch(tree: Any) -> Any:
    """A copy of whole arrays in this host's memory. All hosts must call it together."""

    def get(array: jax.Array) -> np.ndarray:
        whole = array.is_fully_addressable or array.is_fully_replicated
        return np.array(array if whole else process_allgather(array, tiled=True))

    return jax.tree.map(get, tree)
