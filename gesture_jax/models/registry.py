"""The networks that recipes and saved models know by name.

For ours, `NETWORKS[name](num_classes=, dropout=, dtype=)` is a hashable module. Calling it with `(x, train=)`
gives float32 logits and `{"features": ...}`, the input of its classifier, which is the submodule "head".
Its class says in `takes` which kinds of sampling it can read.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

import flax.linen as nn

from gesture_jax.models import c3d, geometric, inception, lstm, pointnet, resnet, stgcn, tcn
from gesture_jax.models.classifier import Adapter
from gesture_jax.runtime.registry import Registry

NetworkFactory = Callable[..., nn.Module]  # a module's class, or a `partial` of one

NETWORKS = Registry[NetworkFactory](
    "network",
    inception_v3=inception.Inception,
    inception_small=inception.inception_small,
    c3d=c3d.C3D,
    c3d_small=c3d.c3d_small,
    resnext101=resnet.resnext101,
    resnext_small=resnet.resnext_small,
    resnet18=resnet.resnet18,
    resnet50=resnet.resnet50,
    lstm=lstm.LSTM,
    lstm_small=lstm.lstm_small,
    tcn=tcn.TCN,
    tcn_small=tcn.tcn_small,
    geometric=geometric.GeometricTCN,
    geometric_small=geometric.geometric_small,
    stgcn=stgcn.STGCN,
    stgcn_small=stgcn.stgcn_small,
    pointnet=pointnet.PointNet,
    pointnet_small=pointnet.pointnet_small,
)


def module_class(network: NetworkFactory) -> Any:
    return network.func if isinstance(network, partial) else network


def can_read(name: str, sampling: str) -> bool:
    """A network that does not say what it takes is given anything."""
    return sampling in getattr(module_class(NETWORKS[name]), "takes", [sampling])


def make_network(name: str, **offered: Any) -> nn.Module:
    """The network, with those of the `offered` values that it has fields for. One must be `num_classes`."""
    network = NETWORKS[name]
    named = {field.name for field in fields(module_class(network))}
    given = {key: value for key, value in offered.items() if key in named}
    if name in NETWORKS.built_in:
        return network(**given)
    own = network.keywords.keys() - {"num_classes"} if isinstance(network, partial) else set()
    module = network(**{key: value for key, value in given.items() if key not in own})
    return Adapter(module, head=0 if "num_classes" in given else offered["num_classes"])
