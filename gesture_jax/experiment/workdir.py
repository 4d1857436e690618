"""Ties a work directory to the settings and data that it was made with."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from flax.traverse_util import flatten_dict

from gesture_jax.data.dataset import Dataset
from gesture_jax.data.protocols import Fold
from gesture_jax.errors import UserError
from gesture_jax.experiment.settings import Settings
from gesture_jax.paths import write_text

RECORD = "settings.json"
OUTPUTS = ("model/model.json", "predictions.csv", "report.html", "results.json")
FORMAT_VERSION = 1

_DIGEST = "data.digest"


def _deciding(settings: Settings) -> dict[str, Any]:
    """The settings that decide the results; not where files lie or how the work is spread."""
    values = asdict(settings)
    producers = {settings.modalities.producer(recipe.modality) for recipe in settings.streams.values()}
    values["modalities"] = {
        name: p.settings for name, p in vars(settings.modalities).items() if p in producers
    }
    values["data"] = {key: values["data"][key] for key in ("builder", "protocol", "mirror")}
    del values["fsdp"]
    for stream in values["streams"].values():
        del stream["train"]["passes"]
    values["streams"]["names"] = "+".join(settings.streams)
    return json.loads(json.dumps(flatten_dict(values, sep=".")))


def data_digest(dataset: Dataset, folds: Sequence[Fold], classes: Sequence[str]) -> str:
    """Changes with the data, and with what a builder says about it."""
    sides = [
        [clip.id for clip in side] for fold in folds for side in (fold.train, fold.validation, fold.test)
    ]
    mirrored = None if dataset.mirrored is None else sorted(dataset.mirrored.items())
    return hashlib.sha256(json.dumps([dataset.digest, sides, classes, mirrored]).encode()).hexdigest()[:16]


def check(workdir: Path, settings: Settings, digest: str | None = None) -> None:
    """Refuses a directory that holds other work. The dataset's `digest` is compared once it is known."""
    record = workdir / RECORD
    if workdir.exists() and not workdir.is_dir():
        raise UserError(f"--workdir {workdir} is a file. Give a folder.")
    if not record.exists():
        if taken := [name for name in ("streams", "model", *OUTPUTS) if (workdir / name).exists()]:
            raise UserError(
                f"{workdir} already holds a {taken[0]} that is not ours. Choose another --workdir."
            )
        return
    try:
        stored = json.loads(record.read_bytes())
        version, before = stored["format_version"], stored["settings"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{record} is damaged or not ours. Choose another --workdir.") from error
    if version > FORMAT_VERSION:
        raise UserError(f"{workdir} was made by a newer gesture_jax. Upgrade, or choose another --workdir.")
    now = _deciding(settings)
    changes = [
        f"  {key.removesuffix('.names')} was {before[key]!r} and is now {now[key]!r}"
        for key in now
        if key in before and before[key] != now[key]
    ]
    if digest not in (None, stored[_DIGEST]):
        changes.append("  the clips, their splits, their labels or their frames have changed")
    if changes:
        listing = "\n".join(changes[:10])
        raise UserError(f"{workdir} was made with other settings:\n{listing}\nChoose another --workdir.")


@contextmanager
def claim(workdir: Path, settings: Settings, digest: str) -> Iterator[None]:
    """Holds the directory for one run."""
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(workdir / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise UserError(
            f"Another run is using {workdir}. Wait for it, or choose another --workdir."
        ) from error
    with lock:
        check(workdir, settings, digest)
        record = {"format_version": FORMAT_VERSION, _DIGEST: digest, "settings": _deciding(settings)}
        write_text(workdir / RECORD, json.dumps(record, indent=2))
        yield
