"""Stores nested dictionaries of arrays as safetensors, which hold no code."""

from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from gesture_jax.errors import UserError
from gesture_jax.runtime.paths import atomic


def save_tree(path: Path, tree: dict[str, Any], note: str = "") -> None:
    flat = {name: np.asarray(array, order="C") for name, array in flatten_dict(tree, sep="/").items()}
    with atomic(path) as partial:
        partial.write_bytes(save(flat, {"note": note} if note else None))


def load_tree(path: Path) -> dict[str, Any]:
    try:
        return unflatten_dict(load_file(path), sep="/")
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is missing or damaged ({error}). Copy it again.") from error


def load_note(path: Path) -> str:
    """The text that was saved with the arrays of a sound file."""
    with safe_open(path, "numpy") as tensors:
        return (tensors.metadata() or {}).get("note", "")
