"""The named search spaces of a config: those that its streams give it, and those in its own `SPACES`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from typing import Any

from flax.traverse_util import flatten_dict

from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings, read_config, require
from gesture_jax.experiment.settings import Settings
from gesture_jax.recipes.recipe import Recipe
from gesture_jax.tuning.space import Params, Range, Space, Value

# These choose the validation clips, and trials that are judged on different clips cannot be compared.
_FIXED = ("seed", "validation_folds", "data.*")


def _around(value: float, factor: float) -> Range:
    return Range(float(f"{value / factor:.3g}"), float(f"{value * factor:.3g}"), log=True)


def _training(recipe: Recipe) -> Space:
    """None of these is compiled into the training step."""
    train = recipe.train
    return {
        "train.learning_rate": _around(train.learning_rate, 4),
        "train.weight_decay": _around(train.weight_decay or (1e-4 if train.optimizer == "sgd" else 1e-2), 10),
        "train.label_smoothing": Range(0, max(0.2, train.label_smoothing)),
        "dropout": Range(0, max(0.6, recipe.dropout)),
    }


def _augmentation(recipe: Recipe) -> Space:
    """From none to twice the recipe's. A share stays below 1."""
    return {
        f"sampling.{name}": Range(0, round(2 * value if value >= 1 else min(2 * value, (1 + value) / 2), 6))
        for name, value in vars(recipe.sampling).items()
        if isinstance(value, float) and value and not name.startswith("test_")
    }


def built_in_spaces(settings: Settings) -> dict[str, Space]:
    def keyed(stream: str, space: Space) -> Space:
        return {f"streams.{stream}.{key}": values for key, values in space.items()}

    each = {name: keyed(name, _training(recipe)) for name, recipe in settings.streams.items()}
    default = {key: values for space in each.values() for key, values in space.items()}
    augmentation: Space = {}
    for name, recipe in settings.streams.items():
        augmentation |= keyed(name, _augmentation(recipe))
    rates = {key: values for key, values in default.items() if key.endswith(".learning_rate")}
    return each | {"default": default, "learning_rate": rates, "augmentation": augmentation}


def _value(value: Any) -> Value:
    """A setting that holds several numbers takes them as text."""
    return value if isinstance(value, Value) else ",".join(map(str, value))


def _typed(key: str, values: Any, current: Any) -> Range | list[Value]:
    """Gives a range the type of its setting."""
    if isinstance(values, list | tuple) and values and None not in values:
        return list(dict.fromkeys(map(_value, values)))
    if not isinstance(values, Range):
        raise UserError(f"In SPACES, give {key} a Range or a list of values, not {values!r}.")
    if type(current) not in (int, float):
        raise UserError(f"config.{key} is not a number, so give it a list of values instead of a Range.")
    if values.low >= values.high or (values.log and values.low <= 0) or values.points < 2:
        raise UserError(f"The Range of {key} needs low < high, low > 0 if it is log, and two points or more.")
    return replace(values, low=type(current)(values.low), high=type(current)(values.high))


def load_space(config: str, overrides: Mapping[str, str], name: str) -> tuple[Space, Params]:
    """The space without the settings that `overrides` fix, and the config's own values in it."""
    settings = load_settings(config, overrides)
    own = read_config(config)[0].get("SPACES", {})
    if not (isinstance(own, dict) and all(isinstance(space, dict) for space in own.values())):
        raise UserError('Write the config\'s spaces as SPACES = {"NAME": {"KEY": Range or list}}.')
    spaces = built_in_spaces(settings) | own
    require("space", name, spaces)
    leaves = flatten_dict(asdict(settings), sep=".")
    space: Space = {}
    for pattern, values in spaces[name].items():
        keys = [key for key in leaves if fnmatchcase(key, pattern)]
        if not keys:
            load_settings(
                config, {pattern.replace("*", next(iter(settings.streams))): ""}
            )  # names the choices
            raise UserError(f"In the space {name}, {pattern} matches no setting.")
        if fixed := [key for key in keys if any(fnmatchcase(key, other) for other in _FIXED)]:
            raise UserError(f"A sweep cannot vary config.{fixed[0]}: it changes the validation clips.")
        space |= {key: _typed(key, values, leaves[key]) for key in keys if key not in overrides}
    if not space:
        raise UserError(f"The space {name} has nothing to vary. A setting on the command line stays fixed.")
    for key, values in space.items():
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            load_settings(config, {**overrides, key: str(value)})
    return space, {key: _value(leaves[key]) for key in space}
