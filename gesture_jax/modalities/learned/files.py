"""Where an extractor's three files lie, and what identifies them. This needs no JAX."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

from gesture_jax.errors import UserError

Model = Literal["refinenet", "hourglass", "pose3d"]
MODELS: tuple[Model, ...] = get_args(Model)


def file_name(model: Model) -> str:
    return f"{model}.safetensors"


def find_file(folder: str | Path, model: Model) -> Path:
    """In `folder` itself, or in a work directory there that is named after the model."""
    root = Path(folder).expanduser()
    for path in (root / file_name(model), root / model / "model" / file_name(model)):
        if path.is_file():
            return path
    raise UserError(
        f"The extractor {folder} has no {file_name(model)}. Copy it there, or train it with "
        f"`gesture-jax main --config extractors:model={model} --workdir {root / model}`."
    )


def extractor_digest(folder: str | Path) -> str:
    """Changes with the content of the three files, and not with their place."""
    stats = [(path := find_file(folder, model), path.stat()) for model in MODELS]
    return _digest(tuple((path.absolute(), stat.st_size, stat.st_ctime_ns) for path, stat in stats))


@lru_cache(maxsize=8)
def _digest(files: tuple[tuple[Path, int, int], ...]) -> str:
    digest = hashlib.sha256()
    for path, *_ in files:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
