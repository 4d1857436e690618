"""Stores nested dictionaries of arrays as safetensors, which hold no code, with a checksum."""

import hashlib
import re
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from gesture_jax.errors import UserError
from gesture_jax.runtime.paths import atomic

# The checksum leads the note, in one entry. Safetensors writes several in random order, and equal weights
# must give equal files. Those of release 0.1 and of other programs have no checksum.
_ENTRY = "note"
_CHECKSUM = re.compile(r"sha256:(.{64}) ")


def _digest(flat: dict[str, np.ndarray], note: str) -> str:
    digest = hashlib.sha256(note.encode())
    for name, array in sorted(flat.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _checksum_and_note(path: Path) -> tuple[str | None, str]:
    with safe_open(path, "numpy") as tensors:
        text = (tensors.metadata() or {}).get(_ENTRY, "")
    return (match[1], text[match.end() :]) if (match := _CHECKSUM.match(text)) else (None, text)


def save_tree(path: Path, tree: dict[str, Any], note: str = "") -> None:
    flat = {name: np.asarray(array, order="C") for name, array in flatten_dict(tree, sep="/").items()}
    with atomic(path) as partial:
        partial.write_bytes(save(flat, {_ENTRY: f"sha256:{_digest(flat, note)} {note}"}))


def load_tree(path: Path, advice: str = "Copy it again.") -> dict[str, Any]:
    """`advice` tells the user what to do about a damaged file."""
    try:
        flat, (checksum, note) = load_file(path), _checksum_and_note(path)
        if checksum and checksum != _digest(flat, note):
            raise ValueError("its checksum does not match")
        return unflatten_dict(flat, sep="/")
    except (OSError, SafetensorError, TypeError, ValueError) as error:
        raise UserError(f"{path} is missing or damaged ({error}). {advice}") from error


def load_note(path: Path) -> str:
    """The text that was saved with the arrays of a sound file."""
    return _checksum_and_note(path)[1]
