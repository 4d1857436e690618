"""The papers' four networks in plain PyTorch. Each takes our module's sizes and layer names."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from flax.traverse_util import flatten_dict
from torch import Tensor, nn
from torch.nn import functional as F

from gesture_jax.models import c3d, inception, lstm, resnet

Window = int | tuple[int, ...]


class ConvNorm(nn.Module):
    def __init__(
        self, axes: int, width: int, window: Window, stride: Window = 1, groups: int = 1, padded: bool = True
    ) -> None:
        super().__init__()
        conv, norm = (getattr(nn, f"{kind}{axes}d") for kind in ("LazyConv", "BatchNorm"))
        padding = tuple((np.broadcast_to(window, axes) // 2 * padded).tolist())
        self.conv = conv(width, window, stride, padding, groups=groups, bias=False)
        self.norm = norm(width, eps=1e-3 if axes == 2 else 1e-5)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class C3D(nn.Module):
    def __init__(self, ours: c3d.C3D) -> None:
        super().__init__()
        self.stages, self.pools = [], ours.pools
        for stage, widths in enumerate(ours.stages, 1):
            names = [f"conv{stage}{letter}".replace("conv1a", "stem") for letter in "ab"[: len(widths)]]
            for name, width in zip(names, widths, strict=True):
                stride: Any = ours.stem_strides if name == "stem" else 1
                normed, plain = partial(ConvNorm, 3), partial(nn.LazyConv3d, padding=1)
                self.add_module(name, (normed if ours.batch_norm else plain)(width, 3, stride))
            self.stages.append([self.get_submodule(name) for name in names])
        self.dense = [nn.LazyLinear(width) for width in ours.dense]
        for index, layer in enumerate(self.dense, 6):
            self.add_module(f"fc{index}", layer)
        self.head = nn.LazyLinear(ours.num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(-1, 1)
        for layers, pool in zip(self.stages, self.pools, strict=True):
            for layer in layers:
                x = layer(x).relu_()
            if max(pool) > 1:
                x = F.max_pool3d(x, pool, padding=[n % p for n, p in zip(x.shape[2:], pool, strict=True)])
        x = x.movedim(1, -1).flatten(1) if self.dense else x.mean((2, 3, 4))
        for layer in self.dense:
            x = layer(x).relu_()
        return self.head(x)


class Bottleneck(nn.Module):
    def __init__(self, width: int, outputs: int, groups: int, stride: int, projects: bool) -> None:
        super().__init__()
        self.conv1, self.conv2 = ConvNorm(3, width, 1), ConvNorm(3, width, 3, stride, groups)
        self.conv3 = ConvNorm(3, outputs, 1)
        self.shortcut = ConvNorm(3, outputs, 1, stride) if projects else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3(self.conv2(self.conv1(x).relu_()).relu_()).add_(self.shortcut(x)).relu_()


class ResNeXt(nn.Module):
    def __init__(self, ours: resnet.ResNet3D) -> None:
        super().__init__()
        self.stem = ConvNorm(3, ours.stem_width, ours.stem_window, (1, 2, 2))
        self.relu, self.pool = nn.ReLU(True), nn.MaxPool3d(ours.pool_window, 2, (ours.pool_window - 1) // 2)
        for stage, depth in enumerate(ours.depths):
            for index in range(depth):
                width, stride = ours.width << stage, 2 if stage and not index else 1
                block = Bottleneck(width, width * ours.expansion, ours.groups, stride, projects=not index)
                self.add_module(f"layer{stage + 1}_{index}", block)
        self.layers = list(self.children())
        self.head = nn.LazyLinear(ours.num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(-1, 1)
        for layer in self.layers:
            x = layer(x)
        return self.head(x.mean((2, 3, 4)))


ROW, COLUMN = inception.ROW, inception.COLUMN


def _a(pool: int) -> dict[str, list[tuple]]:
    return {
        "1x1": [(64, 1)],
        "5x5": [(48, 1), (64, 5)],
        "3x3dbl": [(64, 1), (96, 3), (96, 3)],
        "_pool": [(pool, 1)],
    }


def _c(w: int) -> dict[str, list[tuple]]:
    double = [(w, 1), (w, COLUMN), (w, ROW), (w, COLUMN), (192, ROW)]
    return {
        "1x1": [(192, 1)],
        "7x7": [(w, 1), (w, ROW), (192, COLUMN)],
        "7x7dbl": double,
        "_pool": [(192, 1)],
    }


FORK = (384, None)  # a row and a column of three, side by side
_E = {"1x1": [(320, 1)], "3x3": [(384, 1), FORK], "3x3dbl": [(448, 1), (384, 3), FORK], "_pool": [(192, 1)]}
BRANCHES: dict[str, Any] = {  # each layer's width, window and stride
    "5b": _a(32), "5c": _a(64), "5d": _a(64),
    "6a": {"3x3": [(384, 3, 2)], "3x3dbl": [(64, 1), (96, 3), (96, 3, 2)]},
    "6b": _c(128), "6c": _c(160), "6d": _c(160), "6e": _c(192),
    "7a": {"3x3": [(192, 1), (320, 3, 2)], "7x7x3": [(192, 1), (192, ROW), (192, COLUMN), (192, 3, 2)]},
    "7b": _E, "7c": _E,
}  # fmt: skip


class Mixed(nn.Module):
    def __init__(self, branches: dict[str, list[tuple]], thinning: int) -> None:
        super().__init__()

        def add(name: str, width: int, window: Window | None, stride: int = 1) -> list[nn.Module]:
            if window is None:
                return add(f"{name}a", width, (1, 3)) + add(f"{name}b", width, (3, 1))
            self.add_module(name, layer := ConvNorm(2, width // thinning, window, stride, padded=stride == 1))
            return [layer]

        self.branches = {
            name: [add(f"branch{name}{f'_{n}' * (len(layers) > 1)}", *one) for n, one in enumerate(layers, 1)]
            for name, layers in branches.items()
        }

    def forward(self, x: Tensor) -> Tensor:
        outputs = []
        for name, steps in self.branches.items():
            ends = [F.avg_pool2d(x, 3, 1, 1) if name == "_pool" else x]
            for layers in steps:
                ends = [layer(ends[0]).relu_() for layer in layers]
            outputs += ends
        return torch.cat(outputs if "_pool" in self.branches else [*outputs, F.max_pool2d(x, 3, 2)], 1)


class Inception(nn.Module):
    def __init__(self, ours: inception.Inception) -> None:
        super().__init__()
        # Width, window, stride, whether padded, and the window of the pooling that follows.
        stem = {
            "stem": (32, 3, 2, False, 0),
            "Conv2d_2a_3x3": (32, 3, 1, False, 0),
            "Conv2d_2b_3x3": (64, 3, 1, True, 3),
            "Conv2d_3b_1x1": (80, 1, 1, True, 0),
            "Conv2d_4a_3x3": (192, 3, 1, False, 3),
        }
        if ours.short_stem:
            stem = {"stem": (16, 3, 2, True, 2), "Conv2d_2a_3x3": (32, 3, 1, True, 2)}
        for name, (width, window, stride, padded, pool) in stem.items():
            self.add_module(name, ConvNorm(2, width, window, stride, padded=padded))
            self.add_module(f"{name}_relu", nn.ReLU(True))
            self.add_module(f"{name}_pool", nn.MaxPool2d(pool, 2) if pool else nn.Identity())
        for name in ours.blocks:
            self.add_module(name, Mixed(BRANCHES[name.removeprefix("Mixed_")], ours.thinning))
        self.layers = list(self.children())
        self.head = nn.LazyLinear(ours.num_classes)
        if ours.partial_bn:
            for norm in [layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d)][1:]:
                norm.eval().requires_grad_(False)

    def forward(self, clips: Tensor) -> Tensor:
        x = clips.flatten(0, 1).movedim(-1, 1)
        for layer in self.layers:
            x = layer(x)
        return self.head(x.mean((2, 3))).unflatten(0, clips.shape[:2]).mean(1)


class LSTM(nn.Module):
    def __init__(self, ours: lstm.LSTM, features: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, ours.width, ours.depth, batch_first=True)
        self.head = nn.Linear(ours.width, ours.num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0].amax(1))


def _torch_name(path: tuple[str, ...]) -> str:
    _, layer, *rest = path
    recurrent = {("kernel",): "weight_hh", ("input", "kernel"): "weight_ih", ("input", "bias"): "bias_ih"}
    if layer.startswith("layer") and tuple(rest) in recurrent:
        return f"lstm.{recurrent[tuple(rest)]}_l{int(layer[-1]) - 1}"
    leaves = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    return ".".join([*path[1:-1], leaves.get(path[-1], path[-1])])


@torch.no_grad()
def twin(ours: Any, variables: dict, example: Tensor) -> nn.Module:
    """The PyTorch form of our network, with its `variables`, channels last. `example` is a small batch."""
    makers: dict[type, Callable[..., nn.Module]] = {
        inception.Inception: Inception,
        c3d.C3D: C3D,
        resnet.ResNet3D: ResNeXt,
        lstm.LSTM: partial(LSTM, features=example.shape[-1]),
    }
    model = makers[type(ours)](ours).to(example.device)
    with torch.backends.cudnn.flags(enabled=False):
        model(example)  # gives the lazy layers their sizes
    tensors = {name: torch.zeros_like(tensor) for name, tensor in model.state_dict().items()}
    for path, array in flatten_dict(variables).items():
        tensor = torch.tensor(array)
        tensors[_torch_name(path)] = tensor.movedim((-1, -2), (0, 1)) if path[-1] == "kernel" else tensor
    model.load_state_dict(tensors)
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for parameter in model.parameters():
        if parameter.ndim in layouts:
            parameter.data = parameter.data.to(memory_format=layouts[parameter.ndim])
    return model
