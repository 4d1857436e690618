"""Finds gestures in an endless run of moments, holding only the last few seconds.

Stillness is never classified. A burst of movement between two pauses is one window. Where movement goes on
for longer than a gesture can, a window slides along it, and neighbouring windows must agree.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from statistics import fmean

import numpy as np

from gesture_jax.inference.live.observers import LOOKBACK, Moment
from gesture_jax.inference.live.rules import Rules

LEAD = 0.7  # seconds of rest before a burst that belong to its window, as they do to a training clip
TRAIL = 0.4  # and after it
SHORTEST = 2 * LOOKBACK  # a single jump, such as a cut, looks like movement for LOOKBACK
HOLD = 1.5  # seconds by which a pause may be longer while the posture is nearer its furthest than its rest
LEAST_REACH = 4.0  # in units of departure; the furthest is taken to be at least this far
HOPS = 4  # in the length of a sliding window
AGREEING = range(3, 9)  # sliding windows in one event; a longer run gives several events

Departure = Callable[[np.ndarray, np.ndarray], float]
Classify = Callable[[Sequence[Moment]], tuple[str, float] | None]  # a gesture's label and confidence


@dataclass(frozen=True)
class Event:
    start: float  # seconds
    end: float
    label: str
    confidence: float


def latency(rules: Rules) -> float:
    """Seconds within which a moment's event is known."""
    return rules.window * (1 + AGREEING.stop / HOPS) + rules.pause + HOLD


def spot(
    moments: Iterable[Moment], departure: Departure, classify: Classify, rules: Rules
) -> Iterator[Event]:
    for burst in _bursts(iter(moments), departure, rules):
        window = []
        for moment in burst:
            window.append(moment)
            if moment.time - window[0].time > LEAD + 2 * rules.window + TRAIL:
                yield from _agreed(_slide(chain(window, burst), classify, rules.window))
                break
        else:
            moving = [moment.time for moment in window if moment.moving]
            if moving[-1] - moving[0] >= SHORTEST and (gesture := classify(window)):
                yield Event(moving[0], moving[-1], *gesture)


def _bursts(moments: Iterator[Moment], departure: Departure, rules: Rules) -> Iterator[Iterator[Moment]]:
    """Each stretch of movement with the rest around it. Read one to its end before taking the next."""
    rest: deque[Moment] = deque()

    def burst(began: float, origin: np.ndarray) -> Iterator[Moment]:
        yield from _drain(rest)
        moved, furthest = began, LEAST_REACH
        for moment in moments:
            rest.append(moment)
            away = 0 if moment.posture is None else departure(origin, moment.posture)
            furthest = max(furthest, away)
            holding = away > furthest / 2 and SHORTEST <= moved - began < 2 * rules.window
            if moment.moving:
                moved = moment.time
                yield from _drain(rest)
            elif moment.time - moved > rules.pause + HOLD * holding:
                break
        yield from [moment for moment in rest if moment.time <= moved + TRAIL]

    for moment in moments:
        rest.append(moment)
        while rest[0].time < moment.time - LEAD:
            rest.popleft()
        if moment.moving:
            yield burst(moment.time, next(kept.posture for kept in rest if kept.posture is not None))


def _drain(moments: deque[Moment]) -> Iterator[Moment]:
    while moments:
        yield moments.popleft()


def _slide(moments: Iterable[Moment], classify: Classify, seconds: float) -> Iterator[Event | None]:
    """What each window shows. It speaks for the hop at its centre, so that events do not overlap."""
    window: list[Moment] = []
    hop = seconds / HOPS
    for moment in moments:
        window.append(moment)
        if moment.time >= (first := window[0].time) + seconds:
            gesture, start = classify(window), first + (seconds - hop) / 2
            yield gesture and Event(start, start + hop, *gesture)
            window = [kept for kept in window if kept.time >= first + hop]


def _agreed(hops: Iterable[Event | None]) -> Iterator[Event]:
    for _, run in groupby(hops, lambda hop: hop and hop.label):
        gestures = filter(None, run)
        while len(same := list(islice(gestures, AGREEING[-1]))) in AGREEING:
            yield Event(same[0].start, same[-1].end, same[0].label, fmean(hop.confidence for hop in same))
