"""Decides which hand is the left and which the right, over a whole track, by the Viterbi algorithm.

In each frame the hands are either as given or swapped. The choice that costs least agrees with each hand's
looks and the body's wrists, and moves neither hand far between frames.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from gesture_jax.modalities.hands.body import NEAR, wrist_distances
from gesture_jax.modalities.hands.hand import Hand, Pair
from gesture_jax.modalities.person.sighting import Sighting

# Costs, against 1 for a frame in which a hand surely looks like the other.
WRIST_COST = 4.0  # for a frame in which it lies at the other's wrist and far from its own
MOVE_COST = 30.0  # for moving by the side of its region
ENTRY_COST = 6.0  # for appearing or vanishing


class Sides:
    """The algorithm's forward pass. Its best guess at each frame is the answer for live use."""

    def __init__(self) -> None:
        self._last: Pair = (None, None)
        self._costs = np.zeros(2)  # of the best paths that leave the last pair as given, and that swap it

    def __call__(self, pair: Pair, body: Sighting | None) -> Pair:
        if any(pair):
            self.step(pair, body)
        return _swapped(pair, self.best)

    @property
    def best(self) -> int:
        return int(self._costs.argmin())

    def step(self, pair: Pair, body: Sighting | None) -> Int[np.ndarray, " 2"]:
        """Takes a frame with a hand. Returns the best choice in the one before, for each choice in this."""
        kept, crossed = (sum(map(_move, self._last, _swapped(pair, swap), strict=True)) for swap in (0, 1))
        paths = self._costs + np.array([[kept, crossed], [crossed, kept]])
        misfit = _rightness(pair[0], body) - _rightness(pair[1], body)
        costs = paths.min(axis=1) + np.array([misfit, 0])
        self._last, self._costs = pair, costs - costs.min()
        return paths.argmin(axis=1)


def with_sides(pairs: Sequence[Pair], bodies: Sequence[Sighting | None]) -> list[Pair]:
    """A clip's pairs, each in the order that the whole clip supports."""
    sides, ordered = Sides(), list(pairs)
    before = {frame: sides.step(pair, bodies[frame]) for frame, pair in enumerate(pairs) if any(pair)}
    swap = sides.best
    for frame in reversed(before):
        ordered[frame], swap = _swapped(pairs[frame], swap), before[frame][swap]
    return ordered


def _swapped(pair: Pair, swap: int) -> Pair:
    return (pair[1], pair[0]) if swap else pair


def _move(before: Hand | None, after: Hand | None) -> float:
    if before and after:
        return min(MOVE_COST * before.distance(after), 2 * ENTRY_COST)
    return ENTRY_COST if before or after else 0


def _rightness(hand: Hand | None, body: Sighting | None) -> float:
    """The cost of calling a hand the left, less that of calling it the right."""
    if hand is None:
        return 0
    left, right = np.minimum(wrist_distances(body, hand) / NEAR, 1) if body else (1, 1)
    return 2 * hand.rightness - 1 + WRIST_COST * float(left - right)
