"""Finds the classes that are each other's mirror image, such as a swipe to the left and one to the right."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.distance import cdist

Outlines = Float[np.ndarray, "clips values"]
Distances = Float[np.ndarray, "classes classes"]  # squared, between the classes' means

NEARER = 0.6  # a mirror brings twins to this share of their distance, at most
SPREADS = 3.0  # twins are then within so many times the variance of their clips,
ALIKE = 0.1  # or, if their clips hardly vary, within this share of their distance
RIVAL = 1.5  # a class that is less than so many times as far as the nearest may be the twin too


class Twins(NamedTuple):
    pairs: list[tuple[int, int]]
    unclear: list[int]  # their mirror images pass for other classes, but it is not clear for which


def find_twins(plain: Outlines, mirrored: Outlines, labels: Int[np.ndarray, " clips"]) -> Twins:
    """Two classes are a pair if mirroring one would make it pass for the other, and for no third.

    A class whose mirror image is new, as a right-handed wave's is, is in neither list: it keeps its label.
    """
    classes = np.unique(labels)
    across, passes = _compare([(plain[labels == label], mirrored[labels == label]) for label in classes])
    own, nearest = np.arange(len(classes)), np.where(passes, across, np.inf).argmin(axis=1)
    mutual = passes.any(axis=1) & (nearest[nearest] == own)
    rivals = passes & ~mutual & (across < RIVAL * across[own, nearest][:, None])
    clear = mutual & ~rivals.any(axis=1)
    paired = clear & clear[nearest]
    return Twins(
        [(int(classes[a]), int(classes[nearest[a]])) for a in own[paired & (own < nearest)]],
        classes[~paired & (passes & ~paired).any(axis=1)].tolist(),
    )


def _compare(sides: list[tuple[Outlines, Outlines]]) -> tuple[Distances, Bool[np.ndarray, "classes classes"]]:
    """How far each class's mirror image is from each class, and whether it would pass for that."""
    means, images = (np.stack([side.mean(axis=0) for side in each]) for each in zip(*sides, strict=True))
    apart, across = cdist(means, means, "sqeuclidean"), cdist(images, means, "sqeuclidean")
    across = (across + across.T) / 2
    counts = np.array([len(plain) for plain, _ in sides])
    variance = np.array([plain.var(axis=0).sum() for plain, _ in sides]) * counts / (counts - 1).clip(1)
    spread, chance = (np.add.outer(each, each) / 2 for each in (variance, variance / counts))
    # A class that a mirror hardly changes has no twin, however near another class may be.
    before = np.minimum(apart, np.minimum.outer(across.diagonal(), across.diagonal()))
    # The means of few clips may be near by chance, the more so the more classes there are to try.
    helps = across + chance * np.log(len(sides) - 1) / 3 < NEARER * before
    return across, helps & (across < np.maximum(SPREADS * spread, ALIKE * before))
