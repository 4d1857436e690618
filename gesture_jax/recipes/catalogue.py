"""Looks up the recipes that a config's options name."""

from dataclasses import replace

from gesture_jax.errors import UserError
from gesture_jax.modalities.catalogue import Modalities, known_modalities
from gesture_jax.models.registry import NETWORKS, can_read
from gesture_jax.recipes import best, paper
from gesture_jax.recipes.recipe import Recipe

RECIPES = {"paper": paper, "best": best}
SIZES = ("full", "small")


def stream_recipe(name: str, recipe: str, size: str) -> Recipe:
    """The recipe of a stream named MODALITY, MODALITY_FAMILY, or MODALITY_NETWORK."""
    book, known = RECIPES[recipe], known_modalities()
    modality = max((each for each in known if f"{name}_".startswith(f"{each}_")), key=len, default="")
    if not modality:
        raise UserError(f"There is no stream {name!r}. Choose from {', '.join(known)}.")
    content, suffix = known[modality], name[len(modality) + 1 :]
    fitting = {
        family: design.recipe(modality, content, size == "small")
        for family, design in [*book.FAMILIES.items(), *best.FAMILIES.items()]
        if isinstance(content, design.reads)
    }
    if not fitting:
        raise UserError(f"No recipe reads {modality}. Give its stream a sampling and a network.")
    default = fitting[book.DEFAULT_FAMILY.get(modality, next(iter(fitting)))]
    if name == modality or suffix in fitting:
        return fitting.get(suffix, default)
    for other in (default, *fitting.values()) if suffix in NETWORKS else ():
        if can_read(suffix, other.sampling.kind):
            return replace(other, network=suffix, pretrained="", paper_pretrained="")
    choices = ", ".join(f"{modality}_{family}" for family in fitting)
    raise UserError(f"There is no stream {name!r}. Choose from {modality}, {choices}.")


def modality_recipe(recipe: str, size: str) -> Modalities:
    return RECIPES[recipe].modalities(size == "small").complete()
