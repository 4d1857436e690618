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


def _require(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UserError(f"There is no {what} {value!r}. Choose from {', '.join(choices)}.")


def make_config(
    options: str, *, builder: str, protocol: str, streams: str, recipe: str = "paper", size: str = "full"
) -> ConfigDict:
    """A whole config. `options`, the text after the colon, replaces `streams`, `recipe` and `size`."""
    chosen = {"streams": streams, "recipe": recipe, "size": size}
    for option in filter(None, options.split(",")):
        key, _, value = (part.strip() for part in option.partition("="))
        _require("option", key, chosen)
        chosen[key] = value
    streams, recipe, size = chosen.values()
    _require("recipe", recipe, RECIPES)
    _require("size", size, SIZES)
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
        _require(f"key in {scope} named", name, values)
        holder, values = values, values[name]
    if isinstance(values, dict):
        raise UserError(f"config.{key} is a group. Set one of its keys: {', '.join(values)}.")
    holder[leaf] = re.findall(r"[^\s,()\[\]]+", text) if isinstance(values, tuple | list) else text


def load_settings(config: str, overrides: Mapping[str, str] | None = None) -> Settings:
    """Loads `FILE[:OPTIONS]` or `NAME[:OPTIONS]`, with `overrides` such as {"data.source": "RAW"}."""
    name, options = re.fullmatch(r"(.*?)(?::([^:/\\]*))?", config, re.DOTALL).groups("")  # type: ignore[union-attr]
    path = _config_file(name)
    get_config = runpy.run_path(str(path)).get("get_config") if path.suffix == ".py" else None
    if get_config is None:
        raise UserError(f"{path} is not a config: a config is a Python file with a get_config function.")
    if options and not inspect.signature(get_config).parameters:
        raise UserError(f"{path} takes no options. Remove :{options}.")
    values = (get_config(options) if options else get_config()).to_dict()
    for key, text in (overrides or {}).items():
        _override(values, key, text)
    return Settings.parse(values)
