"""Ties a work directory to the settings and data that it was made with."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict

from gesture_jax.data.dataset import Dataset
from gesture_jax.data.protocols import Fold
from gesture_jax.errors import UserError
from gesture_jax.experiment.settings import Settings
from gesture_jax.runtime import hosts, paths

RECORD = "settings.json"
OUTPUTS = ("model/model.json", "predictions.csv", "report.html", "results.json")
FORMAT_VERSION = 1

Deciding = dict[str, Any]  # the settings of another kind of experiment that decide its results

_DIGEST = "data.digest"
_ENTRIES = ("streams", "model", *OUTPUTS)
_IMPLIED = {"batch_scale": 1, "validation_folds": 1}  # by a record from before these settings existed


def deciding(settings: Settings | Deciding) -> dict[str, Any]:
    """The settings that decide the results; not where files lie or how the work is spread."""
    values = _of_streams(settings) if isinstance(settings, Settings) else settings
    return json.loads(json.dumps(flatten_dict(values, sep=".")))


def _of_streams(settings: Settings) -> Deciding:
    values = asdict(settings)
    producers = {settings.modalities.producer(recipe.modality) for recipe in settings.streams.values()}
    values["modalities"] = {
        name: p.settings for name, p in vars(settings.modalities).items() if p in producers
    }
    values["data"] = {key: values["data"][key] for key in ("builder", "protocol", "mirror")}
    del values["fsdp"], values["profile"]
    for stream in values["streams"].values():
        del stream["train"]["passes"], stream["train"]["remat"]
    values["streams"]["names"] = "+".join(settings.streams)
    return values


def data_digest(dataset: Dataset, folds: Sequence[Fold], classes: Sequence[str]) -> str:
    """Changes with the data, and with what a builder says about it."""
    sides = [
        [clip.id for clip in side] for fold in folds for side in (fold.train, fold.validation, fold.test)
    ]
    mirrored = None if dataset.mirrored is None else sorted(dataset.mirrored.items())
    return hashlib.sha256(json.dumps([dataset.digest, sides, classes, mirrored]).encode()).hexdigest()[:16]


def check(workdir: Path, settings: Settings | Deciding, digest: str | None = None) -> None:
    """Refuses a directory that holds other work. The dataset's `digest` is compared once it is known."""
    record, name = workdir / RECORD, paths.shown(workdir)
    if workdir.exists() and not workdir.is_dir():
        raise UserError(f"--workdir {name} is a file. Give a folder.")
    if not record.exists():
        if taken := [entry for entry in _ENTRIES if (workdir / entry).exists()]:
            raise UserError(f"{name} already holds a {taken[0]} that is not ours. Choose another --workdir.")
        return
    try:
        stored = json.loads(record.read_bytes())
        version, before = stored["format_version"], _IMPLIED | stored["settings"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{name}/{RECORD} is damaged or not ours. Choose another --workdir.") from error
    if version > FORMAT_VERSION:
        raise UserError(f"{name} was made by a newer gesture_jax. Upgrade, or choose another --workdir.")
    now = deciding(settings)
    changes = [
        f"  {key.removesuffix('.names')} was {before[key]!r} and is now {now[key]!r}"
        for key in now
        if key in before and before[key] != now[key]
    ]
    if digest not in (None, stored[_DIGEST]):
        changes.append("  the clips, their splits, their labels or their frames have changed")
    if changes:
        listing = "\n".join(changes[:10])
        raise UserError(f"{name} was made with other settings:\n{listing}\nChoose another --workdir.")


def locate(location: str | Path) -> Path:
    """The directory that the user names. For a URL that is its twin, up to date on the first host."""
    workdir = paths.local(location)
    if paths.url(workdir) and hosts.is_first():
        with paths.hold(workdir):
            for entry in (RECORD, *_ENTRIES):
                paths.pull(workdir / entry)
    return workdir


@contextmanager
def claim(workdir: Path, settings: Settings | Deciding, digest: str) -> Iterator[None]:
    """Has the first host hold the directory for one run."""
    hosts.agree("settings or clips", [digest, deciding(settings)])
    if not hosts.is_first():
        yield
        return
    with paths.hold(workdir):
        check(workdir, settings, digest)
        record = {"format_version": FORMAT_VERSION, _DIGEST: digest, "settings": deciding(settings)}
        paths.write_text(workdir / RECORD, json.dumps(record, indent=2))
        yield
