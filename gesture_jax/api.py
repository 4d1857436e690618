"""`train`: what the command `main` does, for a program or a notebook."""

import csv
import hashlib
import io
import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gesture_jax import cli
from gesture_jax.data.clip import Clip
from gesture_jax.errors import ClipError, UserError
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import run_experiment
from gesture_jax.inference.inputs import Recording, checked
from gesture_jax.inference.recognizer import Recognizer
from gesture_jax.recipes.plugins import name_of, register
from gesture_jax.runtime import imports, paths
from gesture_jax.transforms.layout import Layout

_COLUMNS = {"video": "path", "depth": "depth", "skeleton": "skeleton"}


@dataclass(frozen=True)
class Stream:
    """A modality and the network that reads it. It is sampled and trained as the recipe says."""

    modality: str
    network: Any = None  # a Linen module's class, a `partial` of one, or a name; by default the recipe's

    @property
    def name(self) -> str:
        if self.network is None:
            return self.modality
        network = self.network if isinstance(self.network, str) else name_of(register(self.network))[1]
        return f"{self.modality}_{network}"


@dataclass(frozen=True)
class Run:
    workdir: str | Path
    results: dict[str, Any]  # the content of results.json

    @cached_property
    def recognizer(self) -> Recognizer:
        return Recognizer.load(self.workdir)


def train(
    clips: str | os.PathLike[str] | Iterable[Clip],
    workdir: str | Path,
    *,
    seed: int = 0,
    streams: str | Stream | Iterable[str | Stream] = (),
    layout: str | os.PathLike[str] | Layout | None = None,
    recipe: str = "",
    size: str = "",
    config: str = "my_videos",
    settings: Mapping[str, Any] | None = None,
) -> Run:
    """Trains and evaluates a recogniser on clips, a folder or a table. Calling it again resumes.

    `settings` holds any others by the keys that the command takes, as in {"data.protocol": "holdout"}.
    """
    chosen = [streams] if isinstance(streams, str | Stream) else list(streams)
    _check_names([each.network for each in chosen if isinstance(each, Stream)])
    names = "+".join(each if isinstance(each, str) else each.name for each in chosen)
    options = [
        f"{key}={value}" for key, value in (("streams", names), ("recipe", recipe), ("size", size)) if value
    ]
    overrides = {"seed": seed, **(settings or {})}
    if layout is not None:
        overrides["modalities.skeleton.layout"] = layout if isinstance(layout, Layout) else os.fspath(layout)
    imports.search_beside(config)
    loaded = load_settings(f"{config}:{','.join(options)}", overrides)
    source = os.fspath(clips) if isinstance(clips, str | os.PathLike) else _write_table(clips, workdir)
    if not (logger := logging.getLogger("gesture_jax")).hasHandlers():
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
    cli.keep_freed_memory()
    cli.keep_compiled_programs()
    return Run(workdir, run_experiment(replace(loaded, data=replace(loaded.data, source=source)), workdir))


def _check_names(networks: Iterable[Any]) -> None:
    """Streams know their networks by name, so a second one of a name would replace the first."""
    named: dict[str, Any] = {}
    for network in networks:
        if network is None or isinstance(network, str):
            continue
        if named.setdefault(name := name_of(network)[1], network) is not network:
            raise UserError(f"Two different networks are named {name}. Make one of them a subclass.")


def _write_table(clips: Iterable[Clip], workdir: str | Path) -> str:
    """Lists the clips as a user would, so that they meet the same checks. Arrays become files beside it."""
    folder, text, copies = paths.local(workdir).absolute() / "clips", io.StringIO(), Counter[str]()

    def file(kind: str, recording: Recording) -> str:
        if isinstance(recording, str | os.PathLike):
            return str(Path(recording).expanduser().absolute())
        array = np.ascontiguousarray(checked(kind, recording))
        digest = hashlib.sha256(repr((array.shape, array.dtype)).encode())
        digest.update(array)
        copies[stem := f"{kind}_{digest.hexdigest()[:16]}"] += 1
        if not (path := folder / f"{stem}_{copies[stem]}.npy").exists():
            with paths.atomic(path) as partial:
                np.save(partial, array)
        return path.name

    table = csv.DictWriter(text, [*_COLUMNS.values(), "label", "subject", "split"])
    table.writeheader()
    for number, clip in enumerate(clips):
        if not (isinstance(clip, Clip) and clip.recordings):
            raise UserError(f"Clip {number} must be a gesture_jax.Clip with a video, depth or a skeleton.")
        try:
            files = {_COLUMNS[kind]: file(kind, recording) for kind, recording in clip.recordings.items()}
        except ClipError as error:
            raise UserError(f"In clip {number}, {error}.") from error
        table.writerow(files | {"label": clip.label, "subject": clip.subject, "split": clip.split})
    paths.write_text(folder / "clips.csv", text.getvalue())
    return str(folder / "clips.csv")
