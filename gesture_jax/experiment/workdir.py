"""Ties a work directory to the settings and data that it was made with."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict

from gesture_jax.data.dataset import Dataset
from gesture_jax.data.mirroring import AUTO
from gesture_jax.data.protocols import Fold, cross_validation
from gesture_jax.errors import UserError
from gesture_jax.experiment.outputs import STAMP, look_whole, mark_current
from gesture_jax.experiment.settings import Settings
from gesture_jax.experiment.split import Record, Split, carry_over
from gesture_jax.models.registry import NETWORKS
from gesture_jax.runtime import hosts, paths

RECORD = "settings.json"
CLIPS = "clips.json"
OUTPUTS = ("model/model.json", "predictions.csv", "report.html", "results.json")
FORMAT_VERSION = 2  # a directory of format 1 stays so, and goes on with that release's defaults

Deciding = dict[str, Any]  # the settings of another kind of experiment that decide its results

_DIGEST = "data.digest"
_ENTRIES = ("streams", "model", *OUTPUTS, CLIPS, STAMP)
_LISTED = 10  # differences in one message


def deciding(settings: Settings | Deciding) -> dict[str, Any]:
    """The settings that decide the results; not where files lie or how the work is spread."""
    values = _of_streams(settings) if isinstance(settings, Settings) else settings
    return json.loads(json.dumps(flatten_dict(values, sep=".")))


def _of_streams(settings: Settings) -> Deciding:
    values = asdict(settings)
    values["modalities"] = {name: producer.settings for name, producer in settings.producers.items()}
    values["defaults"] = {"size": settings.defaults.size}
    values["data"] = {key: values["data"][key] for key in ("builder", "protocol", "mirror")}
    del values["fsdp"], values["profile"]
    for name, stream in values["streams"].items():
        if stream["network"] not in NETWORKS.built_in:
            stream["network_code"] = settings.streams[name].fingerprint(settings.modalities)
        del stream["train"]["passes"], stream["train"]["remat"]
        del stream["fine_tuning_rate"], stream["from_scratch_rate"]
    values["streams"]["names"] = "+".join(settings.streams)
    return values


def data_digest(dataset: Dataset, folds: Sequence[Fold], classes: Sequence[str]) -> str:
    """Changes with the data, and with what a builder says about it."""
    sides = [
        [clip.id for clip in side] for fold in folds for side in (fold.train, fold.validation, fold.test)
    ]
    mirrored = None if dataset.mirrored is None else sorted(dataset.mirrored.items())
    return hashlib.sha256(json.dumps([dataset.digest, sides, classes, mirrored]).encode()).hexdigest()[:16]


def _refuse(workdir: Path, what: str, changes: Sequence[str]) -> UserError:
    lines = [*changes[:_LISTED], *[f"and {len(changes) - _LISTED} more"] * (len(changes) > _LISTED)]
    listing = "".join(f"\n  {line}" for line in lines)
    advice = "Change that back, or choose another --workdir."
    return UserError(f"{paths.shown(workdir)} was made with other {what}:{listing}\n{advice}")


def read_record(workdir: Path) -> dict[str, Any] | None:
    """The content of settings.json, or None for a new directory. It refuses one that is not ours."""
    record, name = workdir / RECORD, paths.shown(workdir)
    if workdir.exists() and not workdir.is_dir():
        raise UserError(f"--workdir {name} is a file. Give a folder.")
    if not record.exists():
        if taken := [entry for entry in _ENTRIES if (workdir / entry).exists()]:
            raise UserError(f"{name} already holds a {taken[0]} that is not ours. Choose another --workdir.")
        return None
    try:
        stored = json.loads(record.read_bytes())
        newer, _, _ = stored["format_version"] > FORMAT_VERSION, {**stored["settings"]}, stored[_DIGEST]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{name}/{RECORD} is damaged or not ours. Choose another --workdir.") from error
    if newer:
        raise UserError(f"{name} was made by a newer gesture_jax. Upgrade, or choose another --workdir.")
    return stored


def check(workdir: Path, settings: Settings | Deciding) -> None:
    """Refuses a directory that holds other work. Settings that its record lacks are not compared."""
    if not (stored := read_record(workdir)):
        return
    before = stored["settings"]
    # The size shows in the streams. Classes that data.mirror names are compared together with the clips.
    ignored = ["defaults.size", "data.mirror"]
    now = deciding(settings)
    if AUTO in (before.get("data.mirror"), now.get("data.mirror")):
        ignored.pop()
    changes = [
        f"{key.removesuffix('.names')} was {before[key]!r} and is now {now[key]!r}"
        for key in now
        if key in before and key not in ignored and before[key] != now[key]
    ]
    if changes:
        raise _refuse(workdir, "settings", changes)


def locate(location: str | Path) -> Path:
    """The directory that the user names. For a URL that is its twin, up to date on the first host."""
    workdir = paths.local(location)
    if paths.url(workdir) and hosts.is_first():
        with paths.hold(workdir):
            for entry in (RECORD, *_ENTRIES):
                paths.pull(workdir / entry)
    return workdir


def _checksum(record: Record) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()[:16]


def _read_clips(workdir: Path) -> Record | None:
    try:
        record = json.loads((workdir / CLIPS).read_bytes())
        return record if record.pop("checksum") == _checksum(record) else None
    except FileNotFoundError, ValueError, KeyError, TypeError, AttributeError:
        return None


def _by_digest(workdir: Path, dataset: Dataset, split: Split) -> Split:
    """Finds the split of a directory that has only a checksum of it, as those of the first release have."""
    candidates, fold = [split.folds], split.folds[0]
    if len(split.folds) == 1 and fold.drawn:  # its holdout was one of the folds of cross-validation
        ids = {clip.id for clip in (*fold.train, *fold.test)}
        others = cross_validation([clip for clip in split.clips if clip.id in ids])
        candidates += [[replace(fold, train=other.train, test=other.test)] for other in others]
    digest = json.loads((workdir / RECORD).read_bytes())[_DIGEST]
    for folds in candidates:
        if data_digest(dataset, folds, split.classes) == digest:
            return replace(split, folds=folds)
        fewer = dataset.classes(folds[0].train)
        if len(folds) == 1 and data_digest(dataset, folds, fewer) == digest:
            # Its networks lack a class that only tests, so they cannot calibrate a model of all clips.
            return Split(split.clips, [replace(folds[0], drawn=False)], fewer)
    if (workdir / CLIPS).exists():
        raise UserError(f"{paths.shown(workdir)}/{CLIPS} is damaged. Choose another --workdir.")
    change = "the clips, their order, their splits, their labels or their frames have changed"
    raise _refuse(workdir, "clips", [change])


def _take_over(
    workdir: Path, settings: Settings | Deciding, dataset: Dataset, split: Split, outputs: Collection[str]
) -> str:
    """Records this run, and gives the split with which the directory's networks were trained, as JSON."""
    check(workdir, settings)
    if stored := (workdir / RECORD).exists() and _read_clips(workdir):
        split, changes = carry_over(stored, split, dataset)
        if changes:
            raise _refuse(workdir, "clips", changes)
    elif (workdir / RECORD).exists():
        split = _by_digest(workdir, dataset, split)
        if not (workdir / STAMP).exists() and look_whole(workdir, outputs):
            mark_current(workdir, outputs, dataset)
    digest, clips = data_digest(dataset, split.folds, split.classes), split.to_record(dataset)
    version = (read_record(workdir) or {}).get("format_version", FORMAT_VERSION)
    record = {"format_version": version, _DIGEST: digest, "settings": deciding(settings)}
    paths.write_text(workdir / RECORD, json.dumps(record, indent=2))
    paths.write_text(workdir / CLIPS, text := json.dumps(clips | {"checksum": _checksum(clips)}))
    return text


@contextmanager
def claim(
    workdir: Path,
    settings: Settings | Deciding,
    dataset: Dataset,
    split: Split,
    outputs: Collection[str] = OUTPUTS,
) -> Iterator[Split]:
    """Has the first host hold the directory for one run. Yields the split in the directory's own order."""
    hosts.agree("settings or clips", [data_digest(dataset, split.folds, split.classes), deciding(settings)])
    with paths.hold(workdir) if hosts.is_first() else nullcontext():
        record = json.loads(hosts.from_first(lambda: _take_over(workdir, settings, dataset, split, outputs)))
        clips = {clip.id: clip for clip in split.clips}
        yield Split.from_record(record, [clips[clip["id"]] for clip in record["clips"]])
