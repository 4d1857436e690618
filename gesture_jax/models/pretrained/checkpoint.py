"""Reads a PyTorch checkpoint, from a file or the Hugging Face hub, without running its code."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from gesture_jax.errors import UserError
from gesture_jax.models.pretrained.legacy import is_legacy, read_legacy

TORCH_SUFFIXES = (".pth", ".pt", ".pickle", ".bin", ".tar")


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, np.ndarray]
    config: dict  # timm's `pretrained_cfg`, or empty


def read_checkpoint(source: str) -> Checkpoint:
    """`source` is a file, or a hub repository's name or folder. A timm config.json beside it is read too."""
    path = _locate(source)
    tensors = read_safetensors(path) if path.suffix == ".safetensors" else _read_torch(path)
    # A model saved from inside DataParallel has this prefix on every name.
    tensors = {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
    return Checkpoint(tensors, _read_config(path.with_name("config.json")))


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        path /= "model.safetensors"
    if path.suffix in (".safetensors", *TORCH_SUFFIXES):
        if not path.is_file():
            raise UserError(f"The weights file {path} does not exist. Check the path.")
        return path
    if path.exists() or source.count("/") != 1 or source.startswith(("/", ".", "~")):
        raise UserError(
            f"Cannot load weights from {source!r}. Give a hub name such as timm/resnet18.a1_in1k, or a file "
            f"that ends in .safetensors, {', '.join(TORCH_SUFFIXES)}."
        )
    advice = (
        "Check the name and the connection, or fetch its model.safetensors and config.json "
        "and give that file's path."
    )
    download(source, "config.json", advice)
    return download(source, "model.safetensors", advice)


def download(repository: str, name: str, advice: str, **options: Any) -> Path:
    """A repository's file, in the hub's cache. `advice` ends the message if it cannot be had."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # the client reads it on import
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repository, name, **options))
    except Exception as error:  # the client passes on the errors of whichever HTTP library it uses
        raise UserError(
            f"Cannot download {repository} from the Hugging Face hub ({_first_line(error)}). {advice}"
        ) from error


def read_safetensors(path: Path, skip: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
    """Tensors whose names begin with one of `skip` are not read."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in file.offset_keys() if not name.startswith(skip)}
    except (safetensors.SafetensorError, OSError) as error:
        raise UserError(f"Cannot read {path} ({_first_line(error)}). Download it again.") from error


@contextmanager
def _unpickling(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(
            f"Cannot read {path}: it is damaged, or it needs pickled code, which is never run here. "
            "Download it again, or have its state_dict() saved alone."
        ) from error


def _read_torch(path: Path) -> dict[str, np.ndarray]:
    if is_legacy(path):
        with _unpickling(path):
            return read_legacy(path)
    try:
        import torch
    except ImportError as error:
        raise UserError(
            f"Reading {path} needs PyTorch. Run `pip install torch`, or give a .safetensors file."
        ) from error

    with _unpickling(path):
        state = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(state, dict):
        state = state.get("state_dict", state)  # a training checkpoint holds the optimiser too
    if not isinstance(state, dict):
        raise UserError(f"{path} holds a {type(state).__name__}. Save the model's state_dict() instead.")
    return {name: value.detach().float().numpy() for name, value in state.items() if torch.is_tensor(value)}


def _read_config(path: Path) -> dict:
    if not path.is_file():
        return {}
    try:
        return json.loads(path.read_bytes()).get("pretrained_cfg", {})
    except (ValueError, AttributeError) as error:
        raise UserError(f"{path} is not a JSON object. Download it again, or remove it.") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
