"""Config files: making one from a few choices, and loading one with overrides."""

import inspect
import re
import runpy
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from gesture_jax.errors import UserError
from gesture_jax.experiment.settings import Data, Defaults, Settings
from gesture_jax.recipes.catalogue import RECIPES, SIZES, modality_recipe, stream_recipe
from gesture_jax.recipes.choice import CANDIDATES
from gesture_jax.runtime.imports import SHIPPED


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
    options: str, *, builder: str, protocol: str, streams: str, recipe: str = "paper", size: str = ""
) -> ConfigDict:
    """A whole config. `options`, the text after the colon, replaces `streams`, `recipe` and `size`.

    With `streams="auto"`, a run takes those that suit its clips.
    """
    streams, recipe, size = choose_options(options, streams=streams, recipe=recipe, size=size)
    require("recipe", recipe, RECIPES)
    require("size", size := size or RECIPES[recipe].DEFAULT_SIZE, (*SIZES, "auto"))
    defaults = Defaults(recipe=recipe, size=size, choose_streams=streams == "auto")
    size, names = "small" if size == "auto" else size, CANDIDATES if streams == "auto" else streams.split("+")
    try:
        data = Data(builder=builder, protocol=protocol)
    except ValueError as error:
        raise UserError(f"In config.data, {error}.") from error
    recipes = {name: stream_recipe(name, recipe, size) for name in names}
    modalities, folds = modality_recipe(recipe, size), RECIPES[recipe].VALIDATION_FOLDS
    return ConfigDict(
        asdict(
            Settings(
                data=data, modalities=modalities, streams=recipes, validation_folds=folds, defaults=defaults
            )
        )
    )


def _config_file(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = {path.stem: path for path in sorted((SHIPPED / "configs").glob("[!_]*.py"))}
    if name not in shipped:
        raise UserError(f"There is no config {name!r}. Give a config file, or one of {', '.join(shipped)}.")
    return shipped[name]


def _override(values: dict[str, Any], key: str, text: Any) -> None:
    """Sets one leaf to a value or to text, which `Settings.parse` converts to the leaf's type."""
    *parents, leaf = key.split(".")
    for depth, name in enumerate([*parents, leaf]):
        scope = ".".join(["config", *parents[:depth]])
        if not isinstance(values, dict):
            raise UserError(f"There is no config.{key}: {scope} is a single value.")
        require(f"key in {scope} named", name, values)
        holder, values = values, values[name]
    if isinstance(values, dict) and isinstance(text, str):
        raise UserError(f"config.{key} is a group. Set one of its keys: {', '.join(values)}.")
    holder[leaf] = (
        re.findall(r"[^\s,()\[\]]+", text)
        if isinstance(values, tuple | list) and isinstance(text, str)
        else text
    )


def _choose_rate(stream: dict[str, Any]) -> None:
    """Gives a stream the rate that suits its start, unless its config has set a third."""
    rates = [stream.get("from_scratch_rate"), stream.get("fine_tuning_rate")]
    if all(rates) and stream["train"]["learning_rate"] in rates:
        stream["train"]["learning_rate"] = rates[bool(stream["pretrained"])]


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


def load_values(config: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Loads `FILE[:OPTIONS]` or `NAME[:OPTIONS]`, with `overrides` such as {"data.source": "RAW"}."""
    defined, options = read_config(config)
    values = defined["get_config"](*[options] if options else []).to_dict()
    for key, text in (overrides or {}).items():
        _override(values, key, text)
    for name, stream in values.get("streams", {}).items():
        if f"streams.{name}.train.learning_rate" not in (overrides or {}):
            _choose_rate(stream)
    return values


def load_settings(config: str, overrides: Mapping[str, Any] | None = None) -> Settings:
    """`load_values`, checked, for a config that trains streams."""
    values = load_values(config, overrides)
    if "extractor" in values:
        raise UserError(f"{config} trains an extractor, which only the commands main and build can do.")
    return Settings.parse(values)
