"""A trained extractor network: its description, its file, and running it in batches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax
import numpy as np
from annotated_types import Interval
from flax.traverse_util import flatten_dict
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from pydantic import ConfigDict, TypeAdapter, ValidationError

from gesture_jax.errors import UserError
from gesture_jax.formats.weights import load_note, load_tree, save_tree
from gesture_jax.modalities.learned.files import Model
from gesture_jax.models import hourglass, pose3d, refinenet
from gesture_jax.models.classifier import compute_dtype
from gesture_jax.runtime.limits import Positive

FORMAT_VERSION = 1
SIDE_STEP = 16  # RefineNet sees frames whose sides are multiples of this

NETWORKS: dict[Model, dict[str, Callable[..., nn.Module]]] = {
    "refinenet": {
        "resnext101": refinenet.RefineNet,
        "resnet50": refinenet.refinenet_resnet50,
        "resnet18": refinenet.refinenet_small,
    },
    "hourglass": {"hourglass": hourglass.Hourglass, "hourglass_small": hourglass.hourglass_small},
    "pose3d": {"pose3d": pose3d.Pose3D, "pose3d_small": pose3d.pose3d_small},
}


@dataclass(frozen=True, kw_only=True)
class Design:
    """All that a network's file holds besides its weights."""

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid", allow_inf_nan=False)

    format_version: Annotated[int, Interval(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    model: Model
    network: str
    size: Annotated[int, Interval(ge=2, le=1024)]  # a frame's short side, a crop's side or a window's frames
    # Pose_3D's usual `placement` in training, in focal lengths.
    height: float = 0.0
    spread: Positive = 1.0

    def __post_init__(self) -> None:
        if self.network not in NETWORKS[self.model]:
            choices = ", ".join(NETWORKS[self.model])
            raise ValueError(f"network cannot be {self.network!r} here; choose from {choices}")
        if self.model == "hourglass" and self.size % (step := hourglass.STRIDE * 2 ** self.module().depth):
            raise ValueError(f"the size of {self.network} must be a multiple of {step}")
        if self.model == "pose3d" and self.size > pose3d.MAX_FRAMES:
            raise ValueError(f"the size of {self.network} is at most {pose3d.MAX_FRAMES} frames")

    def module(self, dtype: str = "auto", **options: Any) -> nn.Module:
        return NETWORKS[self.model][self.network](dtype=compute_dtype(dtype), **options)

    def shapes(self) -> dict[str, Any]:
        """The variables' shapes and types."""
        points = jax.ShapeDtypeStruct((1, self.size, hourglass.JOINTS, 2), np.float32)
        picture = jax.ShapeDtypeStruct((1, self.size, self.size, 3), np.uint8)
        example = points if self.model == "pose3d" else picture
        return jax.eval_shape(lambda x: self.module().init(jax.random.key(0), x), example)


@partial(jax.jit, static_argnums=(0, 1))
def _apply(module: nn.Module, read: Callable[[Any], Any], variables: Any, inputs: jax.Array) -> Any:
    return read(module.apply(variables, inputs))


@dataclass(frozen=True)
class Trained:
    design: Design
    variables: dict[str, Any]

    def save(self, path: Path) -> None:
        save_tree(path, self.variables, note=TypeAdapter(Design).dump_json(self.design).decode())

    @classmethod
    def load(cls, path: Path, model: Model) -> Trained:
        """The file may come from anyone, so it is checked against the network that it names."""
        variables, problem = load_tree(path), f"{path} is not a {model} that this gesture_jax can read"
        try:
            design = TypeAdapter(Design).validate_json(load_note(path))
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(f"{problem}: {' '.join([*map(str, first['loc']), first['msg']])}.") from error
        if design.model != model:
            raise UserError(f"{problem}: it is a {design.model}.")
        if _layout(variables) != _layout(design.shapes()):
            raise UserError(f"{problem}: its tensors do not fit {design.network}.")
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(variables)):
            raise UserError(f"{problem}: its weights are not finite.")
        return cls(design, variables)

    @cached_property
    def _placed(self) -> tuple[Any, NamedSharding]:
        mesh = Mesh(np.array(jax.local_devices()), ("data",))
        variables = jax.device_put(self.variables, NamedSharding(mesh, PartitionSpec()))
        return variables, NamedSharding(mesh, PartitionSpec("data"))

    def map(self, read: Callable[[jax.Array], Any], inputs: np.ndarray, batch_size: int) -> Any:
        """`read` of the network's outputs, jitted, with `batch_size` inputs on each device of this host."""
        (variables, sharding), module = self._placed, self.design.module()
        batch_size *= sharding.num_devices
        results = []
        for start in range(0, len(inputs), batch_size):
            batch = inputs.take(range(start, start + batch_size), axis=0, mode="clip")
            results.append(_apply(module, read, variables, jax.device_put(batch, sharding)))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(inputs)], *jax.device_get(results))


def _layout(tree: dict[str, Any]) -> dict[Any, Any]:
    return {key: (leaf.shape, leaf.dtype) for key, leaf in flatten_dict(tree).items()}
