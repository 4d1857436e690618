"""Scores many clips over all devices. It stands apart so that prediction does not import the trainer."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh

from gesture_jax.evaluation.scoring import ClipScores, score_views
from gesture_jax.training.sharding import fetch, place, replicated, spread
from gesture_jax.transforms.sampler import Sampler


def score_clips(
    model: nn.Module,
    sampler: Sampler,
    variables: Any,
    ids: Sequence[str],
    batches: Iterable[np.ndarray],
    mesh: Mesh,
    advance: Callable[[int], object] = int,
) -> ClipScores:
    """Scores `batches` of the clips `ids`, and drops the padding after those. A host gives only its rows."""
    variables, parts, left = place(variables, replicated(mesh)), [], len(ids)
    for batch in batches:
        size = len(batch) // len(mesh.local_devices) * mesh.size
        outputs = fetch(score_views(model, sampler, variables, spread(batch, mesh, size)))
        parts.append({name: output[:left] for name, output in outputs.items()})
        advance(min(size, left))
        left -= size
    return ClipScores(ids, jax.tree.map(lambda *rows: np.concatenate(rows), *parts))
