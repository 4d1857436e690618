"""Notices when a work directory's results, report or model are out of date or damaged."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path

from gesture_jax.data.dataset import Dataset
from gesture_jax.errors import UserError
from gesture_jax.inference.saved_model import MANIFEST, load_model
from gesture_jax.runtime import paths

STAMP = "outputs.json"


def _stamp(workdir: Path, outputs: Collection[str], dataset: Dataset) -> bytes:
    """Checksums of the outputs, and of all in the dataset that may change without any training."""
    listing = json.dumps([dataset.digest, dataset.skipped, dataset.incomplete, list(dataset.warnings)])
    checksums = {"clips": hashlib.sha256(listing.encode()).hexdigest()}
    for path in sorted({*(workdir / name for name in outputs), *(workdir / "model").rglob("[!.]*")}):
        if path.is_file():
            with path.open("rb") as file:
                checksums[path.relative_to(workdir).as_posix()] = hashlib.file_digest(
                    file, "sha256"
                ).hexdigest()
    return json.dumps(checksums, indent=2).encode()


def mark_current(workdir: Path, outputs: Collection[str], dataset: Dataset) -> None:
    paths.write_text(workdir / STAMP, _stamp(workdir, outputs, dataset).decode())


def are_current(workdir: Path, outputs: Collection[str], dataset: Dataset) -> bool:
    stamp = workdir / STAMP
    return stamp.is_file() and stamp.read_bytes() == _stamp(workdir, outputs, dataset)


def look_whole(workdir: Path, outputs: Collection[str]) -> bool:
    """What can be told of the outputs of a release that kept no checksums of them."""
    try:
        if f"model/{MANIFEST}" in outputs:
            load_model(workdir)
        results = json.loads((workdir / "results.json").read_bytes())
        return "test_clips" in results and all((workdir / name).stat().st_size for name in outputs)
    except OSError, ValueError, TypeError, UserError:
        return False
