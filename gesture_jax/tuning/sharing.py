"""What trials share: the dataset, and any stream that another has trained with the same settings."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gesture_jax.data.clip import Clip
from gesture_jax.data.dataset import Dataset, Listing
from gesture_jax.experiment.fitting import fit_settings
from gesture_jax.experiment.settings import Data, Settings
from gesture_jax.experiment.unit import StreamTraining
from gesture_jax.experiment.workdir import FORMAT_VERSION, Deciding, deciding
from gesture_jax.runtime import paths
from gesture_jax.training.loop import WEIGHTS

_FILES = ("history.json", WEIGHTS, "validation_scores.npz")

_opened: dict[str, Dataset] = {}  # only the latest
_listed: dict[Data, tuple[Listing, Deciding]] = {}


def fitted(settings: Settings, anew: bool = False) -> tuple[Settings, Listing]:
    """The clips are listed once, and the streams that suit them are chosen once."""
    if anew or settings.data not in _listed:
        listing = settings.data.list_clips()
        _listed.clear()
        _listed[settings.data] = listing, deciding(fit_settings(settings, listing.clips))
    listing, choices = _listed[settings.data]
    return fit_settings(
        settings, listing.clips, {"format_version": FORMAT_VERSION, "settings": choices}
    ), listing


def dataset(settings: Settings, listing: Listing | None = None, anew: bool = False) -> Dataset:
    """Opening one looks at every recording, which in a bucket takes longer than many a trial."""
    key = repr(
        [settings.data, settings.modalities, [recipe.modality for recipe in settings.streams.values()]]
    )
    if anew or key not in _opened:
        _opened.clear()
        _opened[key] = settings.build(listing)
    return _opened[key]


def _entry(workdir: Path, unit: StreamTraining, held_out: Sequence[Clip]) -> Path:
    """The file that names a trained unit like this one. It is named after all that decides the scores."""
    recipe = replace(unit.recipe, weight=1.0, vote="mean")  # these matter only to fusion
    alone = replace(unit.context.settings, streams={unit.stream: recipe}, refit=False)
    clips = [[clip.id for clip in side] for side in (unit.clips, held_out)]
    identity = json.dumps([deciding(alone), clips, list(unit.context.classes)])
    return workdir / "trained" / hashlib.sha256(identity.encode()).hexdigest()[:16]


def offer(workdir: Path, unit: StreamTraining, held_out: Sequence[Clip]) -> None:
    with suppress(FileNotFoundError):  # another trial is offering the same at this moment
        paths.write_text(_entry(workdir, unit, held_out), unit.folder.relative_to(workdir).as_posix())


def borrow(workdir: Path, unit: StreamTraining, held_out: Sequence[Clip]) -> bool:
    """Fills the unit's folder if another trial has offered its like."""
    paths.pull(entry := _entry(workdir, unit, held_out))
    if not entry.exists() or (lender := workdir / entry.read_text(encoding="utf-8")) == unit.folder:
        return False
    for name in _FILES:
        paths.pull(lender / name)
    if not all((lender / name).exists() for name in _FILES):  # deleted, to make room
        return False
    for name in _FILES:
        with paths.atomic(unit.folder / name) as partial:
            partial.unlink(missing_ok=True)
            try:
                partial.hardlink_to(lender / name)
            except OSError:
                shutil.copyfile(lender / name, partial)
    return True
