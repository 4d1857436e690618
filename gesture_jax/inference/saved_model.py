"""The `model/` folder: JSON and safetensors, with no code and no paths."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gesture_jax.errors import UserError
from gesture_jax.evaluation.fusers import FUSERS, Member
from gesture_jax.formats.weights import load_tree, save_tree
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.paths import write_text
from gesture_jax.recipes.stream import Dtype, Stream, StreamName

FORMAT_VERSION = 1
MANIFEST = "model.json"

Variables = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    dataset: str
    synthetic: bool
    classes: tuple[str, ...]
    mirrored: dict[str, str] | None
    dtype: Dtype
    modalities: Modalities
    streams: dict[StreamName, Stream]
    fusion: str
    sharpness: dict[str, float]  # calibrates each stream's own log scores, for when others are absent

    def __post_init__(self) -> None:
        if self.fusion not in FUSERS:
            raise ValueError(f"unknown fusion {self.fusion!r}")
        if self.sharpness.keys() != self.streams.keys():
            raise ValueError("sharpness must name the same streams as streams")

    @property
    def members(self) -> tuple[Member, ...]:
        return tuple(stream.member(name) for name, stream in self.streams.items())


_ADAPTER = TypeAdapter(Manifest)


def save_model(folder: Path, manifest: Manifest, streams: Mapping[str, Variables], fusion: Variables) -> None:
    """Writes the manifest last, so that a folder that has one is whole."""
    for name, variables in streams.items():
        save_tree(folder / "streams" / f"{name}.safetensors", variables)
    save_tree(folder / "fusion.safetensors", fusion)
    local = {"modalities": {"person": {"weights"}}}  # a folder on this machine
    write_text(folder / MANIFEST, _ADAPTER.dump_json(manifest, indent=2, exclude=local).decode())


def find_model(folder: Path) -> Path:
    """The model in `folder`, which is a work directory or its `model/`."""
    for candidate in (folder, folder / "model"):
        if (candidate / MANIFEST).is_file():
            return candidate
    raise UserError(f"{folder} holds no {MANIFEST}. Give a finished work directory, or its model/ folder.")


def load_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{path} has format {stored['format_version']}, and this version of gesture_jax reads up to "
                f"{FORMAT_VERSION}. Upgrade gesture_jax."
            )
        return _ADAPTER.validate_python(stored)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, KeyError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}"
    raise UserError(f"{path} is damaged ({cause}). Copy it again.")


def load_weights(folder: Path, manifest: Manifest) -> tuple[dict[str, Variables], Variables]:
    """Each stream's variables, and the fusion's."""
    streams = {name: load_tree(folder / "streams" / f"{name}.safetensors") for name in manifest.streams}
    return streams, load_tree(folder / "fusion.safetensors")
