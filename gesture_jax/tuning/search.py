"""Optuna chooses each trial's settings, and which trials to stop early.

Its study is made anew from the trials for each question, so that there is no second record to fall behind.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from gesture_jax.tuning.records import Plan, Trial
from gesture_jax.tuning.space import Params, Range, Space, Value

UNPRUNED = 5  # trials that complete before any is pruned
_TPE_DRAWS = 3  # before a random one, if TPE keeps choosing what has been tried

# A failed trial counts as pruned at once: the worst, so that TPE keeps away from it.
_STATES = {"unfinished": TrialState.RUNNING, "complete": TrialState.COMPLETE}

optuna.logging.set_verbosity(optuna.logging.WARNING)


def _distribution(values: Range | list[Value]) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    kind: Any = IntDistribution if values.whole else FloatDistribution
    return kind(values.low, values.high, log=values.log)


def _frozen(trial: Trial, space: Space, checks: dict[int, float]) -> FrozenTrial:
    params = {key: trial.params[key] for key in space if trial.params[key] in space[key]}
    return optuna.trial.create_trial(
        state=_STATES.get(trial.state, TrialState.PRUNED),
        value=trial.loss,
        params=params,
        distributions={key: _distribution(space[key]) for key in params},
        intermediate_values={} if trial.state == "failed" else checks,
    )


def _study(trials: Sequence[Trial], space: Space, **options: Any) -> optuna.Study:
    study = optuna.create_study(direction="minimize", **options)
    study.add_trials(_frozen(trial, space, trial.checks) for trial in trials)
    return study


@dataclass(frozen=True)
class Search:
    method: str  # grid, random or tpe
    pruning: bool = True

    def propose(self, plan: Plan, trials: Sequence[Trial]) -> Params | None:
        """Settings that no trial has had, or None if there are no more. A grid comes in random order."""
        space, tried = plan.space, [trial.params for trial in trials]
        if self.method == "grid":
            space = {
                key: values.grid() if isinstance(values, Range) else values for key, values in space.items()
            }
        elif not trials:
            return plan.start
        distributions = {key: _distribution(values) for key, values in space.items()}
        seeds = np.random.default_rng([plan.seed, len(trials)])
        # So many draws miss the last untried point of a grid about once in 500 million times.
        for draw in range(_TPE_DRAWS + 20 * (len(trials) + 1)):
            seed = int(seeds.integers(2**32))
            if self.method == "tpe" and draw < _TPE_DRAWS:
                study = _study(
                    trials, space, sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True)
                )
            else:
                study = _study([], space, sampler=optuna.samplers.RandomSampler(seed))
            drawn = study.ask(distributions).params
            params = {
                key: values.rounded(drawn[key]) if isinstance(values, Range) else drawn[key]
                for key, values in space.items()
            }
            if params not in tried:
                return params
        return None

    def should_prune(self, trials: Sequence[Trial], trial: Trial, check: int) -> bool:
        """Whether `trial` is worse at this check than the median of the complete trials was."""
        if not self.pruning:
            return False
        study = _study([other for other in trials if other.state == "complete"], {})
        # Optuna would take the trial's best check, which may be one of another stream.
        latest = _frozen(trial, {}, {check: trial.checks[check]})
        return bool(optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED).prune(study, latest))
