"""Finds the classes that are each other's mirror image, such as a swipe to the left and one to the right."""

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import cdist

Outlines = Float[np.ndarray, "clips values"]

NEARER = 0.5  # the squared distance between twins, at most, over that between classes that are told apart


def find_pairs(
    plain: Outlines, mirrored: Outlines, labels: Int[np.ndarray, " clips"]
) -> list[tuple[int, int]]:
    """Two classes are a pair if mirroring one would make it pass for the other.

    A class whose mirror image is new, as a right-handed wave's is, has no twin: it keeps its label.
    """
    classes = np.unique(labels)
    means, images = (
        np.stack([side[labels == label].mean(axis=0) for label in classes]) for side in (plain, mirrored)
    )
    spread = np.array([plain[labels == label].var(axis=0).sum() for label in classes])
    apart, across = cdist(means, means, "sqeuclidean"), cdist(images, means, "sqeuclidean")
    across = (across + across.T) / 2
    nearest, pairs = across.argmin(axis=1), []
    for a, b in enumerate(nearest):
        if a < b and nearest[b] == a:
            others = np.delete(np.minimum(apart, across)[[a, b]], [a, b], axis=1)
            helps = across[a, b] < NEARER * min(apart[a, b], across[a, a], across[b, b])
            alike = across[a, b] < max(spread[[a, b]].mean(), NEARER * others.min(initial=np.inf))
            if helps and alike:
                pairs.append((int(classes[a]), int(classes[b])))
    return pairs
