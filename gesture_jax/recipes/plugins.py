"""Makes a network, a producer or a layout of one's own known by name."""

from functools import partial

import flax.linen as nn

from gesture_jax.errors import UserError
from gesture_jax.modalities.catalogue import PRODUCERS
from gesture_jax.modalities.producer import Producer
from gesture_jax.models.registry import NETWORKS, module_class
from gesture_jax.runtime.registry import Registry
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.layout import Layout


def name_of(thing: object) -> tuple[Registry, str]:
    """Where it is registered, and under which name. A network has its class's name."""
    cls = module_class(thing)  # type: ignore[arg-type]
    if isinstance(thing, Layout) and thing.name:
        return LAYOUTS, thing.name
    if isinstance(thing, type) and issubclass(thing, Producer):
        return PRODUCERS, thing.name
    if isinstance(cls, type) and issubclass(cls, nn.Module):
        return NETWORKS, cls.__name__
    raise UserError(
        f"{thing!r} cannot be registered. Give a Linen module's class or a {partial.__name__} of one, "
        "a Producer's class, or a Layout with a name."
    )


def register[T](thing: T) -> T:
    """Lets configs and saved models name it. It also works as a class's decorator."""
    registry, name = name_of(thing)
    if name in registry.built_in and registry[name] is not thing:
        raise UserError(f"gesture_jax has a {registry.kind} named {name}. Give yours another name.")
    registry[name] = thing
    return thing
