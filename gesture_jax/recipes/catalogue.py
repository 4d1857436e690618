"""Looks up the recipes that a config's options name."""

from gesture_jax.errors import UserError
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.recipes import best, paper
from gesture_jax.recipes.recipe import Recipe
from gesture_jax.recipes.stream import JOINT_MODALITIES, sampling_kind

RECIPES = {"paper": paper, "best": best}
SIZES = ("full", "small")


def stream_recipe(name: str, recipe: str, size: str) -> Recipe:
    """The recipe of a stream named MODALITY, or MODALITY_FAMILY for another family of networks."""
    book = RECIPES[recipe]
    modality, _, family = name.partition("_")
    if modality not in book.DEFAULT_FAMILY:
        raise UserError(f"There is no stream {name!r}. Choose from {', '.join(book.DEFAULT_FAMILY)}.")
    joints = modality in JOINT_MODALITIES
    fitting = [other for other in book.FAMILIES if (sampling_kind(other) == "track") == joints]
    if name != modality and family not in fitting:
        choices = ", ".join(f"{modality}_{other}" for other in fitting)
        raise UserError(f"There is no stream {name!r}. Choose from {modality}, {choices}.")
    return book.FAMILIES[family or book.DEFAULT_FAMILY[modality]](modality, size == "small")


def modality_recipe(recipe: str, size: str) -> Modalities:
    return RECIPES[recipe].modalities(size == "small")
