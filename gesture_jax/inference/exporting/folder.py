"""The export folder: each network's files, and `export.json`, which says how to feed and combine them."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gesture_jax.errors import UserError
from gesture_jax.inference.exporting.onnx import ConversionError, to_onnx
from gesture_jax.inference.exporting.programs import Exportable, fusion_program, stream_program
from gesture_jax.inference.exporting.stablehlo import to_stablehlo
from gesture_jax.inference.manifest import Manifest
from gesture_jax.inference.saved_model import SavedModel
from gesture_jax.runtime.paths import atomic, write_text

log = logging.getLogger(__name__)

DESCRIPTION = "export.json"
FORMAT_VERSION = 1
WRITERS: dict[str, Callable[[Exportable], dict[str, bytes]]] = {"stablehlo": to_stablehlo, "onnx": to_onnx}


def export_model(model: SavedModel, out: Path, formats: Sequence[str]) -> list[str]:
    """Returns a message for each network that could not be converted. The others are written all the same."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} is in use. Export to a new or empty folder.")
    manifest, failures = model.manifest, []

    def write(program: Exportable) -> dict[str, Any]:
        files = []
        for name in formats:
            log.info("Exporting %s as %s", program.name, name)
            try:
                contents = WRITERS[name](program)
            except ConversionError as error:
                failures.append(f"{program.name} has no {name} file: {error}")
                continue
            for suffix, content in contents.items():
                files.append(program.name + suffix)
                with atomic(out / files[-1]) as partial:
                    partial.write_bytes(content)
        shape, dtype = ["batch", *program.example.shape], program.example.dtype.name
        return {"files": files, "input": {"shape": shape, "dtype": dtype}}

    description = {
        "format_version": FORMAT_VERSION,
        "classes": manifest.classes,
        "streams": {
            name: write(stream_program(model, name)) | _usage(manifest, name) for name in manifest.streams
        },
        "fusion": write(fusion_program(model)) | {"method": manifest.fusion, "streams": [*manifest.streams]},
        "failures": failures,
    }
    write_text(out / DESCRIPTION, json.dumps(description, indent=2))
    return failures


def _usage(manifest: Manifest, name: str) -> dict[str, Any]:
    stream, sampler = manifest.streams[name], manifest.sampler(name)
    preprocessing: dict[str, Any] = {
        "reads": manifest.needs(name),
        "modality": stream.modality,
        "settings": manifest.modalities.producer(stream.modality).settings,
        "sampling": asdict(stream.sampling),
        **sampler.sampling.describe(sampler.content),
    }
    return {
        "network": stream.network,
        "preprocessing": preprocessing,
        "views": sampler.views_shape[0],
        "mirrored_classes": sampler.twins if sampler.votes_mirrored else None,
        "vote": stream.vote,
        "weight": stream.weight,
        "sharpness": manifest.sharpness[name],
    }
