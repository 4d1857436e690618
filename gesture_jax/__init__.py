"""Multi-modal gesture recognition on JAX and Flax."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gesture_jax.runtime.imports import SharedPackages

if TYPE_CHECKING:
    from gesture_jax.api import Run, Stream, train
    from gesture_jax.data.clip import Clip
    from gesture_jax.inference.recognizer import Recognizer
    from gesture_jax.modalities.producer import Producer
    from gesture_jax.recipes.plugins import register
    from gesture_jax.transforms.keypoints import Keypoints
    from gesture_jax.transforms.layout import Layout
    from gesture_jax.transforms.modality import Features
    from gesture_jax.transforms.pixels import GreyPixels, Pixels

__all__ = [
    "Clip", "Features", "GreyPixels", "Keypoints", "Layout", "Pixels", "Producer", "Recognizer", "Run",
    "Stream", "register", "train",
]  # fmt: skip

_MODULES = {
    "Clip": "data.clip",
    "Features": "transforms.modality",
    "GreyPixels": "transforms.pixels",
    "Keypoints": "transforms.keypoints",
    "Layout": "transforms.layout",
    "Pixels": "transforms.pixels",
    "Producer": "modalities.producer",
    "Recognizer": "inference.recognizer",
    "Run": "api",
    "Stream": "api",
    "register": "recipes.plugins",
    "train": "api",
}

# Here, because a build's worker processes need it too.
sys.meta_path.append(SharedPackages)


def __getattr__(name: str) -> Any:
    """Imports JAX and the input libraries only for those who ask for what needs them."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
