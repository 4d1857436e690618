"""The `model/` folder: JSON, safetensors and their checksums, with no code and no paths.

A folder may come from anyone, so all that is read from it is checked before it is used.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load

from gesture_jax.errors import UserError
from gesture_jax.evaluation.fusers import FUSERS
from gesture_jax.evaluation.fusion import Fusion
from gesture_jax.formats.weights import save_tree
from gesture_jax.inference.manifest import Manifest, read_stored
from gesture_jax.modalities.learned.files import MODELS, file_name, find_file
from gesture_jax.models.registry import NETWORKS
from gesture_jax.runtime import paths

MANIFEST = "model.json"
FUSION = "fusion.safetensors"
EXTRACTOR = "extractor"  # a folder with the person extractor's networks, unless that is BlazePose
CHECKSUMS = "SHA256SUMS"  # as `sha256sum` writes and checks them

Variables = dict[str, Any]


@dataclass(frozen=True)
class SavedModel:
    manifest: Manifest
    streams: Mapping[str, Variables]
    fusion: Fusion


def _stream_file(name: str) -> str:
    return f"streams/{name}.safetensors"


def _checksum_line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def save_model(folder: Path, manifest: Manifest, streams: Mapping[str, Variables], fusion: Variables) -> None:
    """Writes the manifest last, so that a folder that has one is whole."""
    person = manifest.modalities.person
    carried = person.extractor and person.name in manifest.producers
    text = manifest.with_extractor(EXTRACTOR if carried else "").to_json()
    lines = [_checksum_line(MANIFEST, text)]
    for model in MODELS if carried else ():
        name, content = f"{EXTRACTOR}/{file_name(model)}", find_file(person.extractor, model).read_bytes()
        with paths.atomic(folder / name) as partial_file:
            partial_file.write_bytes(content)
        lines.append(_checksum_line(name, content))
    for name, variables in {FUSION: fusion, **{_stream_file(s): v for s, v in streams.items()}}.items():
        save_tree(folder / name, variables)
        lines.append(_checksum_line(name, (folder / name).read_bytes()))
    paths.write_text(folder / CHECKSUMS, "".join(f"{line}\n" for line in lines))
    with paths.atomic(folder / MANIFEST) as partial_file:
        partial_file.write_bytes(text)


def load_model(location: str | Path) -> SavedModel:
    """Opens a work directory or its `model/`, which may lie in a bucket."""
    folder = _find_model(paths.local(location))
    with _reading(folder, MANIFEST) as text:
        stored = read_stored(text)  # a newer format may keep its checksums in another way
        _verify(folder, MANIFEST, text)
        manifest = Manifest.parse(stored)
        shapes = {name: _stream_shapes(manifest, name) for name in manifest.streams}
    if manifest.modalities.person.extractor:  # whatever path it names, only the folder's own is read
        for name in (f"{EXTRACTOR}/{file_name(model)}" for model in MODELS):
            with _reading(folder, name) as content:
                _verify(folder, name, content)
        manifest = manifest.with_extractor(str(folder.absolute() / EXTRACTOR))
    streams = {
        name: _load_weights(folder, _stream_file(name), shapes[name], stream.network)
        for name, stream in manifest.streams.items()
    }
    scores = jax.ShapeDtypeStruct((1, len(streams), len(manifest.classes)), np.float32)
    fuser = FUSERS[manifest.fusion](manifest.members)
    fusion = _load_weights(folder, FUSION, jax.eval_shape(fuser.init, jax.random.key(0), scores))
    return SavedModel(manifest, streams, Fusion(manifest.fusion, manifest.members, fusion))


def _find_model(folder: Path) -> Path:
    for candidate in (folder, folder / "model"):
        paths.pull(candidate / MANIFEST)
        if (candidate / MANIFEST).is_file():
            paths.pull(candidate)
            return candidate
    raise UserError(
        f"{paths.shown(folder)} holds no {MANIFEST}. Give a finished work directory, or its model/ folder."
    )


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[bytes]:
    """Yields a file's content, and blames the file for what goes wrong with that."""
    path = folder / name
    if not path.is_file():
        raise UserError(f"{path} is missing. Copy the whole model folder again.")
    try:
        yield path.read_bytes()
    except (ValueError, RecursionError, SafetensorError) as error:
        raise UserError(f"{path} is damaged: {error}. Copy the whole model folder again.") from error


def _verify(folder: Path, name: str, content: bytes) -> None:
    with _reading(folder, CHECKSUMS) as text:
        lines = text.decode().splitlines()
    if _checksum_line(name, content) not in lines:
        raise ValueError(f"its checksum is not the one in {CHECKSUMS}")


def _stream_shapes(manifest: Manifest, name: str) -> Variables:
    stream = manifest.streams[name]
    try:
        return stream.variable_shapes(manifest.modalities, len(manifest.classes))
    except Exception as error:  # each layer has its own way to refuse an input that is too small
        shape = stream.example(manifest.modalities).shape
        raise ValueError(f"the {name} stream's network cannot take an input of {shape}") from error


def _load_weights(folder: Path, name: str, shapes: Variables, network: str = "") -> Variables:
    expected = flatten_dict(shapes, sep="/")
    with _reading(folder, name) as content:
        _verify(folder, name, content)
        try:
            tensors = load(content)
        except KeyError as error:
            raise ValueError(f"it holds a tensor of type {error}") from error
        for key in sorted(tensors.keys() | expected.keys()):
            found, wanted = _describe(tensors.get(key)), _describe(expected.get(key))
            if found != wanted and network not in ("", *NETWORKS.built_in):
                raise UserError(
                    f"The model was trained with another {network}: its {key!r} is {found}, not {wanted}. "
                    "Pass the network with the code and arguments that it had."
                )
            if found != wanted:
                raise ValueError(f"{key!r} is {found}, and {MANIFEST} says that it is {wanted}")
            if not np.isfinite(tensors[key]).all():
                raise ValueError(f"{key!r} is not finite")
    return unflatten_dict(tensors, sep="/")


def _describe(array: np.ndarray | jax.ShapeDtypeStruct | None) -> str:
    return "absent" if array is None else f"{array.dtype}{list(array.shape)}"
