"""How state and batches lie on the devices."""

from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from gesture_jax.errors import UserError

AXES = ("data", "fsdp")
_MIN_SHARDED = 2**14  # gathering a smaller array costs more than keeping copies of it


def make_mesh(fsdp: int = 1) -> Mesh:
    """All devices take a share of each batch; groups of `fsdp` devices also share one copy of the state."""
    devices = jax.device_count()
    if devices % fsdp:
        raise UserError(f"fsdp is {fsdp}, but it must divide the number of devices, {devices}.")
    return jax.make_mesh((devices // fsdp, fsdp), AXES, axis_types=(AxisType.Auto,) * 2)


def batch_sharding(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(AXES))


def state_sharding(state: Any, mesh: Mesh) -> Any:
    """Splits each large array over the `fsdp` axis, along its longest dimension that divides."""

    def place(array: jax.ShapeDtypeStruct) -> NamedSharding:
        fitting = [axis for axis, size in enumerate(array.shape) if size % mesh.shape["fsdp"] == 0]
        if mesh.shape["fsdp"] == 1 or not fitting or np.prod(array.shape) < _MIN_SHARDED:
            return NamedSharding(mesh, PartitionSpec())
        return NamedSharding(mesh, PartitionSpec(*[None] * max(fitting, key=array.shape.__getitem__), "fsdp"))

    return jax.tree.map(place, state)
