"""Starts a stream from published weights, or from a stream that this toolkit has trained."""

from pathlib import Path

import jax
import numpy as np
from safetensors import SafetensorError, safe_open

from gesture_jax.errors import UserError
from gesture_jax.experiment.settings import Settings
from gesture_jax.formats.weights import load_tree
from gesture_jax.recipes.recipe import Recipe
from gesture_jax.training.step import Variables


def _is_our_stream(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as tensors:
            return any(name.startswith("params/network/") for name in tensors.keys())  # noqa: SIM118
    except OSError, SafetensorError:
        return False


def _network(variables: Variables) -> Variables:
    return {name: tree["network"] for name, tree in variables.items() if "network" in tree}


def warm_start(recipe: Recipe, variables: Variables) -> Variables:
    """A `Classifier`'s fresh `variables` with all but the head replaced, and the scaling that they expect."""
    from gesture_jax.models.pretrained import load_pretrained, transfer  # the hub's client is slow to import

    path = Path(recipe.pretrained).expanduser()
    if _is_our_stream(path):
        stored = load_tree(path)
        network, scaling = transfer(_network(stored), _network(variables)), stored.get("scaling", {})
    else:
        loaded = load_pretrained(recipe.pretrained, recipe.network, _network(variables))
        network, scaling = loaded.variables, {"mean": loaded.mean, "std": loaded.std}
    started = {name: {"network": tree} for name, tree in network.items()}
    if "scaling" in variables:
        started["scaling"] = {
            name: _fit_channels(np.asarray(scaling.get(name, default), np.float32), len(default))
            for name, default in variables["scaling"].items()
        }
    return started


def check_networks(settings: Settings) -> None:
    """Tries every stream's input shape and weights, so that a mistake shows before others have trained."""
    for name, recipe in settings.streams.items():
        try:
            shapes = recipe.variable_shapes(settings.modalities, classes=2)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise UserError(
                f"{recipe.network} cannot take input of shape {recipe.example(settings.modalities).shape}. "
                f"Check the sizes in config.streams.{name}.sampling. The network says: {error}"
            ) from error
        if recipe.pretrained:
            warm_start(recipe, jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes))


def _fit_channels(values: np.ndarray, channels: int) -> np.ndarray:
    return values if len(values) == channels else np.full(channels, values.mean())
