"""What each family of published checkpoints calls our layers, and which input it was trained on."""

from collections.abc import Callable
from dataclasses import dataclass

from gesture_jax.models.pretrained.checkpoint import Checkpoint

Colour = tuple[float, ...]


@dataclass(frozen=True)
class Family:
    layer: Callable[..., str]  # from the path of one of our layers to its name in the checkpoint
    mean: Colour  # red, green and blue, on the 0..255 scale
    std: Colour = (1.0, 1.0, 1.0)
    bgr: bool = False  # the first convolution expects blue first


def _inception_layer(*path: str) -> str:
    names = {"stem": "Conv2d_1a_3x3", "norm": "bn", "head": "fc"}
    return ".".join(names.get(part, part) for part in path)


def _resnet_layer(*path: str) -> str:
    if path == ("head",):
        return "fc"
    *blocks, unit, kind = path
    if unit == "shortcut":
        name = "downsample.0" if kind == "conv" else "downsample.1"
    else:
        name = ("conv" if kind == "conv" else "bn") + ("1" if unit == "stem" else unit[-1])
    return ".".join([*(block.replace("_", ".") for block in blocks), name])


def _c3d_layer(layer: str) -> str:
    return {"stem": "conv1", "conv2a": "conv2", "head": "fc8"}.get(layer, layer)


def _numbered_c3d_layer(layer: str) -> str:
    dense = {"fc6": 0, "fc7": 3, "head": 6}
    convs = {
        "stem": 0,
        "conv2a": 3,
        "conv3a": 6,
        "conv3b": 8,
        "conv4a": 11,
        "conv4b": 13,
        "conv5a": 16,
        "conv5b": 18,
    }
    return f"classifier.{dense[layer]}" if layer in dense else f"features.{convs[layer]}"


IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
SPORTS_1M_MEAN = (101.41, 97.66, 90.25)

INCEPTION = Family(_inception_layer, mean=(127.5, 127.5, 127.5), std=(127.5, 127.5, 127.5))
RESNET_2D = Family(_resnet_layer, IMAGENET_MEAN, IMAGENET_STD)
RESNET_3D = Family(_resnet_layer, mean=(114.7748, 107.7354, 99.4750))  # Hara et al., CVPR 2018
C3D = Family(_c3d_layer, SPORTS_1M_MEAN, bgr=True)
NUMBERED_C3D = Family(_numbered_c3d_layer, SPORTS_1M_MEAN, bgr=True)


def _c3d_family(checkpoint: Checkpoint) -> Family:
    return NUMBERED_C3D if any(name.startswith("features.") for name in checkpoint.tensors) else C3D


def _resnet_family(checkpoint: Checkpoint) -> Family:
    return RESNET_3D if any(tensor.ndim == 5 for tensor in checkpoint.tensors.values()) else RESNET_2D


# The networks that have published weights, and how to tell which family a checkpoint for each is from.
FAMILIES: dict[str, Callable[[Checkpoint], Family]] = {
    "inception_v3": lambda _: INCEPTION,
    "c3d": _c3d_family,
    "resnext101": _resnet_family,
    "resnet18": _resnet_family,
    "resnet50": _resnet_family,
}
