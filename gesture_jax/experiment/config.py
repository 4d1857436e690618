"""Config files: making one from a few choices, and loading one with overrides."""

import importlib
import inspect
import re
import runpy
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from gesture_jax.errors import UserError
from gesture_jax.experiment.settings import Data, Settings
from gesture_jax.recipes.catalogue import RECIPES, SIZES, modality_recipe, stream_recipe


def require(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UserError(f"There is no {what} {value!r}. Choose from {', '.join(choices)}.")


def choose_options(options: str, **chosen: str) -> list[str]:
    """The values in `chosen`, each replaced by its own in `options`, the text after the colon."""
    for option in filter(None, options.split(",")):
        key, _, value = (part.strip() for part in option.partition("="))
        require("option", key, chosen)
        chosen[key] = value
    return list(chosen.values())


def make_config(
    options: str, *, builder: str, protocol: str, streams: str, recipe: str = "paper", size: str = "full"
) -> ConfigDict:
    """A whole config. `options`, the text after the colon, replaces `streams`, `recipe` and `size`."""
    streams, recipe, size = choose_options(options, streams=streams, recipe=recipe, size=size)
    require("recipe", recipe, RECIPES)
    require("size", size, SIZES)
    try:
        data = Data(builder=builder, protocol=protocol)
    except ValueError as error:
        raise UserError(f"In config.data, {error}.") from error
    recipes = {name: stream_recipe(name, recipe, size) for name in streams.split("+")}
    modalities, folds = modality_recipe(recipe, size), RECIPES[recipe].VALIDATION_FOLDS
    return ConfigDict(
        asdict(Settings(data=data, modalities=modalities, streams=recipes, validation_folds=folds))
    )


def _config_file(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    folder = Path(importlib.import_module("configs").__path__[0])
    shipped = {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}
    if name not in shipped:
        raise UserError(f"There is no config {name!r}. Give a config file, or one of {', '.join(shipped)}.")
    return shipped[name]


def _override(values: dict[str, Any], key: str, text: str) -> None:
    """Sets one leaf to text, which `Settings.parse` converts to the leaf's type."""
    *parents, leaf = key.split(".")
    for depth, name in enumerate([*parents, leaf]):
        scope = ".".join(["config", *parents[:depth]])
        if not isinstance(values, dict):
            raise UserError(f"There is no config.{key}: {scope} is a single value.")
        require(f"key in {scope} named", name, values)
        holder, values = values, values[name]
    if isinstance(values, dict):
        raise UserError(f"config.{key} is a group. Set one of its keys: {', '.join(values)}.")
    holder[leaf] = re.findall(r"[^\s,()\[\]]+", text) if isinstance(values, tuple | list) else text


def read_config(config: str) -> tuple[dict[str, Any], str]:
    """What the file of `FILE[:OPTIONS]` or `NAME[:OPTIONS]` defines, and the options."""
    name, options = re.fullmatch(r"(.*?)(?::([^:/\\]*))?", config, re.DOTALL).groups("")  # type: ignore[union-attr]
    path = _config_file(name)
    defined = runpy.run_path(str(path)) if path.suffix == ".py" else {}
    if "get_config" not in defined:
        raise UserError(f"{path} is not a config: a config is a Python file with a get_config function.")
    if options and not inspect.signature(defined["get_config"]).parameters:
        raise UserError(f"{path} takes no options. Remove :{options}.")
    return defined, options


def load_values(config: str, overrides: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Loads `FILE[:OPTIONS]` or `NAME[:OPTIONS]`, with `overrides` such as {"data.source": "RAW"}."""
    defined, options = read_config(config)
    values = defined["get_config"](*[options] if options else []).to_dict()
    for key, text in (overrides or {}).items():
        _override(values, key, text)
    return values


def load_settings(config: str, overrides: Mapping[str, str] | None = None) -> Settings:
    """`load_values`, checked, for a config that trains streams."""
    values = load_values(config, overrides)
    if "extractor" in values:
        raise UserError(f"{config} trains an extractor, which only the commands main and build can do.")
    return Settings.parse(values)
