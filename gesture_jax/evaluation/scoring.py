"""Scores clips from all their test views. Evaluation and prediction both use this."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jaxtyping import Bool, Float, Shaped

from gesture_jax.runtime.paths import atomic
from gesture_jax.transforms.sampler import Sampler

VOTES = ("mean", "max")
_MOST_VIEWS = 25  # of one clip in the network at a time


@partial(jax.jit, static_argnums=(0, 1))
def score_views(
    model: nn.Module, sampler: Sampler, variables: Any, views: Shaped[jax.Array, "clips views ..."]
) -> dict[str, jax.Array]:
    """Per clip, the log of each vote over its views' probabilities, and the views' mean features."""
    count = views.shape[1]
    group = max(size for size in range(1, _MOST_VIEWS + 1) if count % size == 0)

    def forward(inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        logits, extras = model.apply(variables, inputs, train=False)
        return jax.nn.log_softmax(logits), extras["features"].astype(jnp.float32)  # type: ignore[index]

    groups = rearrange(views, "b (n v) ... -> n (b v) ...", v=group)
    outputs = jax.lax.map(forward, groups) if len(groups) > 1 else [x[None] for x in forward(groups[0])]
    votes, features = (rearrange(output, "n (b v) d -> b (n v) d", v=group) for output in outputs)
    if sampler.votes_mirrored:
        plain, mirrored = jnp.split(votes, 2, axis=1)
        votes = jnp.concatenate([plain, mirrored[..., np.array(sampler.twins)]], axis=1)
        features = features[:, : count // 2]
    return {
        "mean": jax.nn.logsumexp(votes, axis=1) - math.log(count),
        "max": votes.max(axis=1),
        "features": features.mean(axis=1),
    }


@dataclass(frozen=True)
class ClipScores:
    """One stream's outputs of `score_views`, a row per clip."""

    ids: Sequence[str]
    outputs: Mapping[str, Float[np.ndarray, "clips width"]]

    def select(self, output: str, ids: Sequence[str]) -> Float[np.ndarray, "clips width"]:
        rows = {clip_id: row for row, clip_id in enumerate(self.ids)}
        return self.outputs[output][[rows[clip_id] for clip_id in ids]]

    def padded(self, ids: Sequence[str]) -> ClipScores:
        """A row for each of `ids`. It is all zeros for a clip that was not scored; see `scored`."""
        rows = {clip_id: row for row, clip_id in enumerate(self.ids)}
        order = [rows.get(clip_id, -1) for clip_id in ids]
        return ClipScores(ids, {name: np.pad(x, ((0, 1), (0, 0)))[order] for name, x in self.outputs.items()})

    def save(self, path: Path) -> None:
        with atomic(path) as partial_file:
            np.savez(partial_file, allow_pickle=False, ids=np.array(self.ids), **self.outputs)

    @classmethod
    def load(cls, path: Path) -> ClipScores | None:
        """None if the file is missing or damaged."""
        try:
            with np.load(path) as stored:
                return cls(stored["ids"].tolist(), {name: stored[name] for name in (*VOTES, "features")})
        except Exception:  # NumPy and zipfile have a dozen errors for a damaged file
            return None


def scored(scores: Float[np.ndarray, "*rows classes"]) -> Bool[np.ndarray, " *rows"]:
    """Which rows of log scores are real. Zeros stand in where a clip lacks a stream's input."""
    return np.asarray(scores.any(axis=-1))
