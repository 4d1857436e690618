"""Everything that was predicted for a set of test clips, before any label is looked at."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float, Int

from gesture_jax.evaluation.fusers import Member

ClassScores = Float[np.ndarray, "clips classes"]


@dataclass(frozen=True)
class Predictions:
    ids: Sequence[str]
    members: tuple[Member, ...]
    votes: dict[str, dict[str, ClassScores]]  # log scores by stream, then by the way of voting
    fusions: dict[str, ClassScores]  # log-probabilities by method
    fused: ClassScores
    svm: Int[np.ndarray, " clips"] | None  # the classes that the feature baseline chose

    @property
    def streams(self) -> dict[str, ClassScores]:
        return {member.name: self.votes[member.name][member.vote] for member in self.members}

    @classmethod
    def pool(cls, folds: Sequence[Predictions]) -> Predictions:
        def join(*parts: np.ndarray) -> np.ndarray:
            return np.concatenate(parts)

        votes, fused, svm = jax.tree.map(join, *[(fold.votes, fold.fused, fold.svm) for fold in folds])
        methods = [method for method in folds[0].fusions if all(method in fold.fusions for fold in folds)]
        fusions = {method: join(*(fold.fusions[method] for fold in folds)) for method in methods}
        ids = [clip_id for fold in folds for clip_id in fold.ids]
        return cls(ids, folds[0].members, votes, fusions, fused, svm)
