"""Fills in the settings that a config leaves to the data: the streams, their size and the layout."""

import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from gesture_jax.data.clip import UNLABELLED, Clip
from gesture_jax.data.mirroring import AUTO
from gesture_jax.errors import UserError
from gesture_jax.experiment.settings import Defaults, Settings
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.recipes.catalogue import modality_recipe, stream_recipe
from gesture_jax.recipes.choice import choose_streams
from gesture_jax.runtime import hosts

log = logging.getLogger(__name__)

LARGE = 10_000  # training clips, from which size=auto takes the full size on an accelerator

_TRAINING = re.compile(r"streams\.\w+\.(sampling|train)\.(?!passes|remat)\w+")

Flat = dict[str, Any]  # settings by their dotted keys


def fit_settings(settings: Settings, clips: Sequence[Clip], record: dict[str, Any] | None = None) -> Settings:
    """`record` is the settings.json of the work directory, whose earlier choices stand."""
    labelled = [clip for clip in clips if clip.label != UNLABELLED]
    training = [clip for clip in labelled if clip.split != "test"] or labelled
    # By the files' names, so that nothing depends on the order in which they are listed.
    inputs = sorted((clip.inputs for clip in training), key=lambda each: [s.identity for s in each.values()])
    before, defaults = record["settings"] if record else {}, settings.defaults
    if defaults.choose_streams:
        names = before.get("streams.names") or hosts.from_first(lambda: _choose(settings, inputs))
        streams = {name: recipe for name, recipe in settings.streams.items() if name in names.split("+")}
        settings = replace(settings, streams=streams or settings.streams)
    if record and record["format_version"] == 1 and defaults.recipe:
        return replace(_rebased(settings, before), defaults=Defaults())
    if defaults.size == "auto":
        large = len(training) >= LARGE and jax.default_backend() != "cpu"
        size = before.get("defaults.size") or ("full" if large else "small")
        settings = _rebased(settings, _defaults(settings, size)) if size == "full" else settings
        defaults = replace(defaults, size=size)
    fitted = {
        name: producer.fitted([each for each in inputs if producer.needs in each])
        for name, producer in settings.producers.items()
    }
    defaults = Defaults(recipe=defaults.recipe, size=defaults.size)
    return replace(settings, modalities=Modalities(settings.modalities, **fitted), defaults=defaults)


def _choose(settings: Settings, inputs: Sequence[Any]) -> str:
    names, reason = choose_streams(
        inputs, settings.modalities.hands.weights or settings.modalities.person.weights
    )
    log.info("Taking streams=%s, since %s.", "+".join(names), reason)
    return "+".join(names)


def _flat(values: dict[str, Any]) -> Flat:
    return json.loads(json.dumps(flatten_dict(values, sep=".")))


def _defaults(settings: Settings, size: str) -> Flat:
    """What the recipe gives these streams and their producers."""
    recipe, size = settings.defaults.recipe, "small" if size == "auto" else size
    producers, streams = modality_recipe(recipe, size), {}
    for name in settings.streams:
        with suppress(UserError):  # a stream that the config has made itself
            streams[name] = asdict(stream_recipe(name, recipe, size))
    modalities = {name: asdict(producers[name]) for name in settings.producers}
    return _flat({"data": {"mirror": AUTO}, "streams": streams, "modalities": modalities})


def _rebased(settings: Settings, other: Flat) -> Settings:
    """With `other` in place of the recipe's defaults. What the config or the user has changed stays.

    A directory of format 1 goes on this way with the defaults of the release that made it.
    """
    values, defaults = _flat(asdict(settings)), _defaults(settings, settings.defaults.size)
    changed = {key: value for key, value in values.items() if key not in defaults or value != defaults[key]}
    # A setting that `other` lacks did not exist yet, and takes the value at which it does nothing.
    recorded = tuple(f"streams.{name}." for name in settings.streams if f"streams.{name}.network" in other)
    newer = {
        key for key in values.keys() - other.keys() if key.startswith(recorded) and _TRAINING.fullmatch(key)
    }
    known = {key: value for key, value in values.items() if key not in newer}
    taken = {key: value for key, value in other.items() if key in defaults}
    return Settings.parse(unflatten_dict(known | taken | changed, sep="."))
