"""The ways to fuse streams. Each maps the streams' log scores to logits over the classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import einsum, rearrange
from jaxtyping import Float

from gesture_jax.runtime.limits import Positive

StreamScores = Float[jax.Array, "clips streams classes"]
Logits = Float[jax.Array, "clips classes"]

TWO_STREAM = ("rgb", "flow")  # paper 1's 2SCVN
DEPTH_SALIENCY = ("depth", "saliency")  # and its 3DDSN
UNCALIBRATED = {"params": {"sharpness": np.zeros((), np.float32)}}  # the variables of a fixed method


@dataclass(frozen=True)
class Member:
    """What fusion knows about a stream."""

    name: str
    weight: Positive
    vote: str


class Fuser(nn.Module):
    """Subclasses `combine`; a learnt temperature then calibrates the result without changing its order."""

    members: tuple[Member, ...]

    @property
    def shares(self) -> jax.Array:
        weights = jnp.array([member.weight for member in self.members], jnp.float32)
        return weights / weights.sum()

    @nn.compact
    def __call__(self, scores: StreamScores, train: bool = False) -> Logits:
        return self.combine(scores, train) * jnp.exp(self.param("sharpness", nn.initializers.zeros, ()))

    def combine(self, scores: StreamScores, train: bool) -> Logits:
        raise NotImplementedError


class FixedLogits(Fuser):
    """The recipe's weights on logits. Log-probabilities differ from them by a constant for each clip."""

    def combine(self, scores: StreamScores, train: bool) -> Logits:
        return jnp.average(scores, axis=1, weights=self.shares)


class FixedProbabilities(Fuser):
    def combine(self, scores: StreamScores, train: bool) -> Logits:
        return jax.nn.logsumexp(jax.nn.log_softmax(scores) + jnp.log(self.shares)[:, None], axis=1)


class Fitted(Fuser):
    """Positive weights on logits, which start from the recipe's."""

    def combine(self, scores: StreamScores, train: bool) -> Logits:
        shift = self.param("shift", nn.initializers.zeros, (len(self.members),))
        return einsum(scores, self.shares * jnp.exp(shift), "n s c, s -> n c")


class Stacking(Fuser):
    """Paper 2's module: the concatenated probabilities through two dense layers, with dropout."""

    def combine(self, scores: StreamScores, train: bool) -> Logits:
        x = rearrange(jax.nn.softmax(scores), "n s c -> n (s c)")
        x = nn.relu(nn.Dense(128, name="hidden")(x))
        return nn.Dense(scores.shape[-1], name="head")(nn.Dropout(0.5, deterministic=not train)(x))


class TwoLevel(Fuser):
    """Paper 1's Algorithm 1: 2SCVN pools its votes, 3DDSN adds its logits, and the two count equally.

    Any other stream counts as much as each of those.
    """

    def combine(self, scores: StreamScores, train: bool) -> Logits:
        groups: dict[object, list[int]] = {}
        for index, member in enumerate(self.members):
            family = next((names for names in (TWO_STREAM, DEPTH_SALIENCY) if member.name in names), index)
            groups.setdefault(family, []).append(index)
        levels = [
            pool_votes(scores[:, indices], self.members[indices[0]].vote)
            if family == TWO_STREAM
            else jnp.average(scores[:, indices], axis=1, weights=self.shares[jnp.array(indices)])
            for family, indices in groups.items()
        ]
        return jax.nn.logsumexp(jax.nn.log_softmax(jnp.stack(levels)), axis=0)


def pool_votes(scores: StreamScores, vote: str) -> Logits:
    """The vote over several streams' views together, from each stream's own, up to a constant."""
    return scores.max(axis=1) if vote == "max" else jax.nn.logsumexp(scores, axis=1)


FUSERS: dict[str, type[Fuser]] = {
    "logits": FixedLogits,
    "probabilities": FixedProbabilities,
    "two_level": TwoLevel,
    "fitted": Fitted,
    "stacking": Stacking,
}


def methods_for(members: Sequence[Member]) -> list[str]:
    """The methods that differ from each other on these streams, simplest first."""
    if len(members) == 1:
        return ["logits"]
    names = {member.name for member in members}
    has_levels = len(names) > 2 and not names.isdisjoint(TWO_STREAM) and not names.isdisjoint(DEPTH_SALIENCY)
    return [method for method in FUSERS if has_levels or method != "two_level"]
