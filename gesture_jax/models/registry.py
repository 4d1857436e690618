"""Every network, by the name that recipes and saved models use.

`NETWORKS[name](num_classes=, dropout=, dtype=)` is a hashable module. Calling it with `(x, train=)` gives
float32 logits and `{"features": ...}`, the input of its classifier, which is the submodule "head".
"""

from collections.abc import Callable

import flax.linen as nn

from gesture_jax.models import c3d, inception, lstm, pointnet, resnet, tcn

NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "inception_v3": inception.Inception,
    "inception_small": inception.inception_small,
    "c3d": c3d.C3D,
    "c3d_small": c3d.c3d_small,
    "resnext101": resnet.resnext101,
    "resnext_small": resnet.resnext_small,
    "resnet18": resnet.resnet18,
    "resnet50": resnet.resnet50,
    "lstm": lstm.LSTM,
    "lstm_small": lstm.lstm_small,
    "tcn": tcn.TCN,
    "tcn_small": tcn.tcn_small,
    "pointnet": pointnet.PointNet,
    "pointnet_small": pointnet.pointnet_small,
}
