"""Fits every fusion method on held-out clips, and chooses between them by cross-validation on those clips."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float, Int
from scipy.special import log_softmax

from gesture_jax.evaluation.fusers import FUSERS, UNCALIBRATED, Fuser, Member, StreamScores, methods_for
from gesture_jax.evaluation.scoring import scored

FOLDS = 5
STEPS = 300
BATCH = 512  # clips in a step, at most
RARE = 5  # a class is rare if the largest has this many times its clips
PRIOR = 1.0  # the precision of a normal prior on each log weight and on the log temperature


@dataclass(frozen=True)
class Fusion:
    method: str
    members: tuple[Member, ...]
    variables: dict[str, Any]

    def __call__(
        self, scores: Float[np.ndarray, "clips streams classes"]
    ) -> Float[np.ndarray, "clips classes"]:
        """Calibrated log-probabilities."""
        return np.asarray(_apply(FUSERS[self.method](self.members), self.variables, scores))


@partial(jax.jit, static_argnums=0)
def _apply(fuser: Fuser, variables: Any, scores: StreamScores) -> jax.Array:
    return jax.nn.log_softmax(fuser.apply(variables, scores))  # type: ignore[arg-type]


def _fit(fuser: Fuser, scores: StreamScores, labels: jax.Array, mask: jax.Array, key: jax.Array) -> Any:
    """The most probable parameters, given the clips under `mask`."""
    count = jnp.maximum(mask.sum(), 1)
    # As in Platt scaling: n clips without an error show an error rate of 1 / (n + 2), not of zero.
    targets = optax.smooth_labels(jax.nn.one_hot(labels, scores.shape[-1]), 1 / (count + 2))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, STEPS))

    def loss(variables: Any, key: jax.Array) -> jax.Array:
        rows = jax.random.randint(key, (BATCH,), 0, len(scores)) if len(scores) > BATCH else slice(None)
        logits = fuser.apply(variables, scores[rows], train=True, rngs={"dropout": key})
        losses = optax.softmax_cross_entropy(logits, targets[rows])  # type: ignore[arg-type]
        weights = [array for name, array in variables["params"].items() if name in ("shift", "sharpness")]
        prior = PRIOR / 2 * optax.tree.norm(weights, squared=True)
        return (losses * mask[rows]).sum() / jnp.maximum(mask[rows].sum(), 1) + prior / count

    def step(carry: Any, key: jax.Array) -> tuple[Any, None]:
        variables, state = carry
        updates, state = optimizer.update(jax.grad(loss)(variables, key), state)
        return (optax.apply_updates(variables, updates), state), None

    variables = fuser.init(key, scores)
    (variables, _), _ = jax.lax.scan(
        step, (variables, optimizer.init(variables)), jax.random.split(key, STEPS)
    )
    return variables


@partial(jax.jit, static_argnums=0)
def _cross_fit(
    fuser: Fuser, scores: StreamScores, labels: jax.Array, fold: jax.Array, seed: int
) -> tuple[Any, jax.Array]:
    """The parameters fitted on all clips, and the mean loss of clips under fits that left their fold out."""

    def fit_without(held: jax.Array) -> tuple[Any, jax.Array]:
        variables = _fit(fuser, scores, labels, fold != held, jax.random.key(seed))
        losses = optax.softmax_cross_entropy_with_integer_labels(_apply(fuser, variables, scores), labels)
        return variables, losses.sum(where=fold == held)

    variables, losses = jax.lax.map(fit_without, jnp.arange(FOLDS + 1))  # the last fit leaves nothing out
    return jax.tree.map(lambda fits: fits[-1], variables), losses.sum() / len(labels)


@dataclass(frozen=True)
class Fusions:
    fitted: dict[str, Fusion]
    losses: dict[str, float]  # each method's cross-validated log loss; empty without clips to fit on
    chosen: Fusion
    scores: Float[np.ndarray, "clips streams classes"]  # what they were fitted on
    labels: Int[np.ndarray, " clips"]

    @cached_property
    def sharpness(self) -> list[float]:
        """For each stream, the factor that calibrates it alone."""
        by_stream = self.scores.swapaxes(0, 1)
        return [fit_sharpness(own[scored(own)], self.labels[scored(own)]) for own in by_stream]

    def fuse(self, scores: Float[np.ndarray, "clips streams classes"], method: str = "") -> np.ndarray:
        """Log-probabilities. A clip that lacks a stream gets the mean of the others, as in prediction."""
        fusion, present = self.fitted[method or self.chosen.method], scored(scores)
        if present.all():
            return fusion(scores)
        weights = present * [member.weight for member in fusion.members]
        weights = weights * self.sharpness / weights.sum(axis=1, keepdims=True)
        others = log_softmax(np.einsum("nsc,ns->nc", scores, weights), axis=1).astype(np.float32)
        return np.where(present.all(axis=1, keepdims=True), fusion(scores), others)


def fit_fusions(
    members: tuple[Member, ...],
    scores: Float[np.ndarray, "clips streams classes"],
    labels: Int[np.ndarray, " clips"],
    seed: int,
    subjects: Sequence[Hashable] = (),
) -> Fusions:
    """`scores` must come from networks that did not train on these clips. `subjects` says who is in each.

    Only clips that have every stream count. Without any, the only method is the recipe's weights on logits,
    uncalibrated.
    """
    given, whole = (scores, labels), scored(scores).all(axis=1)
    scores, labels, subjects = scores[whole], labels[whole], list(compress(subjects, whole))
    if not len(labels):
        fixed = Fusion("logits", members, UNCALIBRATED)
        return Fusions({"logits": fixed}, {}, fixed, *given)
    people = {subject: number for number, subject in enumerate(dict.fromkeys(subjects))}
    by_subject = len(people) >= FOLDS and None not in people
    ranks = [people[subject] for subject in subjects] if by_subject else labels.argsort(stable=True).argsort()
    fold = np.array(ranks) % FOLDS
    fitted, losses = {}, {}
    for method in methods_for(members):
        variables, loss = jax.device_get(_cross_fit(FUSERS[method](members), scores, labels, fold, seed))
        fitted[method], losses[method] = Fusion(method, members, variables), float(loss)
    # Stacking can learn one person's habits, or that a class is rare. Its loss exposes that only
    # if the folds are different people and every class is well represented among them.
    counts = np.bincount(labels, minlength=scores.shape[-1])
    trusted = by_subject and RARE * counts.min() > counts.max()
    eligible = [method for method in losses if trusted or method != "stacking"]
    return Fusions(fitted, losses, fitted[min(eligible, key=losses.__getitem__)], *given)


def fit_sharpness(scores: Float[np.ndarray, "clips classes"], labels: Int[np.ndarray, " clips"]) -> float:
    """The factor that calibrates one stream's log scores."""
    fusion = fit_fusions((Member("alone", 1.0, "mean"),), scores[:, None], labels, seed=0).chosen
    return float(np.exp(fusion.variables["params"]["sharpness"]))
