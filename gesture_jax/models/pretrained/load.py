"""Fills a network's freshly initialised variables with trained ones, all but the head."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import jax
import numpy as np
from einops import rearrange
from flax.traverse_util import flatten_dict

from gesture_jax.errors import UserError
from gesture_jax.models.pretrained.adapt import adapt_channels, adapt_fc6, inflate
from gesture_jax.models.pretrained.checkpoint import read_checkpoint
from gesture_jax.models.pretrained.families import FAMILIES, Colour, Family

Key = tuple[str, ...]  # collection, layer path, leaf
Shape = tuple[int, ...]

TORCH_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
STEMS = (("params", "stem", "kernel"), ("params", "stem", "conv", "kernel"))


@dataclass(frozen=True)
class Pretrained:
    """Weights, and the input that they want: `(pixels - mean) / std` per channel, for pixels in 0..255."""

    variables: dict
    mean: tuple[float, ...]
    std: tuple[float, ...]


def load_pretrained(
    source: str, network: str, variables: dict, keep_head: bool = False, left_out: Iterable[str] = ()
) -> Pretrained:
    """Imports the published checkpoint `source`, a hub name or a path, into the variables of `network`.

    The head stays as initialised, unless `keep_head` asks for the checkpoint's own classifier.
    `left_out` are the prefixes of the checkpoint's tensors that a shortened network does without.
    """
    if network not in FAMILIES:
        raise UserError(
            f"There are no published weights for the network {network}, so {source} cannot be loaded. "
            f"These networks have them: {', '.join(FAMILIES)}."
        )
    checkpoint = read_checkpoint(source)
    family = FAMILIES[network](checkpoint)

    def name(key: Key) -> str:
        return f"{family.layer(*key[1:-1])}.{TORCH_LEAVES[key[-1]]}"

    spare = (f"{family.layer('head')}.", "AuxLogits.", *left_out)
    tensors = {
        stored: tensor
        for stored, tensor in checkpoint.tensors.items()
        if not stored.endswith("num_batches_tracked")
    }
    filled = fill(
        variables,
        tensors,
        name,
        lambda key, tensor, shape: _from_torch(family, key, tensor, shape),
        origin=source,
        spare=spare,
        keep_head=keep_head,
    )

    channels = next(leaf.shape[-2] for key, leaf in flatten_dict(variables).items() if key in STEMS)
    mean, std = family.mean, family.std
    if {"mean", "std"} <= checkpoint.config.keys():
        mean, std = (tuple(255 * value for value in checkpoint.config[key]) for key in ("mean", "std"))
    return Pretrained(filled, _per_channel(mean, channels), _per_channel(std, channels))


def transfer(stored: dict, variables: dict) -> dict:
    """Starts from the `stored` variables of a trained stream, with a new head and any input channels."""
    tensors = flatten_dict(stored, sep="/")
    return fill(
        variables, tensors, "/".join, _adapt_stem, origin="the trained stream", spare=("params/head/",)
    )


def fill(
    variables: dict,
    tensors: dict[str, np.ndarray],
    name: Callable[[Key], str],
    convert: Callable[[Key, np.ndarray, Shape], np.ndarray],
    origin: str,
    spare: tuple[str, ...],
    keep_head: bool = False,
) -> dict:
    """Takes each variable from the tensor that `name` gives it. Only `spare` prefixes may go unused."""
    advice = "Check that these weights were made for this network."
    unused = {stored for stored in tensors if not stored.startswith(spare)}

    def fetch(path: Iterable[jax.tree_util.DictKey], fresh: np.ndarray) -> np.ndarray:
        key = tuple(str(part.key) for part in path)
        if key[1] == "head" and not keep_head:
            return fresh
        stored = name(key)
        if stored not in tensors:
            raise UserError(f"The tensor {stored} is missing from {origin}. {advice}")
        unused.discard(stored)
        tensor = convert(key, np.asarray(tensors[stored], np.float32), fresh.shape)
        if tensor.shape != fresh.shape:
            raise UserError(
                f"The tensor {stored} of {origin} has shape {tensors[stored].shape}, which does not fit "
                f"{'/'.join(key[1:])} of shape {fresh.shape}. {advice}"
            )
        return np.ascontiguousarray(tensor)

    filled = jax.tree.map_with_path(fetch, variables)
    if unused:  # a deeper network of the same design has every tensor of a shallower one
        raise UserError(f"The tensor {min(unused)} of {origin} has no place in this network. {advice}")
    return filled


def _from_torch(family: Family, key: Key, tensor: np.ndarray, shape: Shape) -> np.ndarray:
    if key[-1] != "kernel" or tensor.ndim < 2:
        return tensor
    tensor = rearrange(tensor, "o i ... -> ... i o")
    if (tensor.ndim, len(shape)) == (4, 5):
        tensor = inflate(tensor, frames=shape[0])
    if key[1] == "fc6" and tensor.ndim == 2:
        tensor = adapt_fc6(tensor, rows=shape[0])
    if key in STEMS and family.bgr:
        tensor = tensor[..., ::-1, :]
    return _adapt_stem(key, tensor, shape)


def _adapt_stem(key: Key, tensor: np.ndarray, shape: Shape) -> np.ndarray:
    return adapt_channels(tensor, shape[-2]) if key in STEMS and tensor.ndim == len(shape) else tensor


def _per_channel(colour: Colour, channels: int) -> tuple[float, ...]:
    return colour if len(colour) == channels else (sum(colour) / len(colour),) * channels
