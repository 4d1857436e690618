"""Time within a recording: the part that a clip takes, and an even rate for uneven frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gesture_jax.errors import UserError

FPS = 30.0  # assumed for a file that has no clock
LONGEST_HOLD = 30  # in frames; a longer gap between timestamps is a pause in the recording
OVERRUN = 1.0  # seconds; a span that ends less far past its recording is clipped

_BUNCHED = 0.004  # seconds; frames closer than this were delivered together, not filmed so


@dataclass(frozen=True)
class Span:
    """A part of a recording, in seconds from its first frame. It includes `start` and excludes `end`."""

    start: float = 0.0
    end: float = math.inf

    def overruns(self, seconds: float) -> bool:
        """Whether it does not fit a recording of this length."""
        return self.start >= seconds or seconds + OVERRUN <= self.end < math.inf

    def frames(self, name: str, count: int, fps: float) -> slice:
        """Its part of the `count` frames of a file that has no clock."""
        if self != WHOLE and self.overruns(count / fps):
            # Not a ClipError: if the rate is wrong, the spans that do fit are cut wrongly too.
            raise UserError(
                f"A clip runs from {self.start:g} to {self.end:g} s of {name}, whose {count} frames last "
                f"{count / fps:.2f} s at {fps:g} a second. Correct the times, or give the rate in an fps "
                "column or, for skeletons, as modalities.skeleton.fps."
            )
        return slice(*(math.ceil(min(count, time * fps) - 1e-3) for time in (self.start, self.end)))


WHOLE = Span()


def even_grid(times: Sequence[float | None]) -> np.ndarray:
    """The frame to show at each tick of the recording's usual rate. At a constant rate, each frame once."""
    gaps, each = np.diff(np.array(times, float)), np.arange(len(times))
    if not gaps.size or not (gaps >= 0).all() or not np.median(gaps):  # such timestamps say nothing
        return each
    filmed = gaps[gaps > _BUNCHED] if gaps.mean() > _BUNCHED else gaps[gaps > 0]
    usual = np.quantile(filmed, 0.5, method="lower")
    elapsed = np.append(0, np.minimum(gaps, LONGEST_HOLD * usual).cumsum())
    if gaps.max() < 1.6 * usual and np.abs(elapsed / gaps.mean() - each).max() < 0.5:  # mere jitter
        return each
    elapsed /= gaps[np.isclose(gaps, usual, 0.05, 1e-3)].mean()  # each is rounded, often to a millisecond
    ticks = np.arange(round(elapsed[-1]) + 1)
    # A frame takes over at the tick nearest to it, and stays until the next one does.
    changes = np.maximum((elapsed[:-1] + elapsed[1:]) / 2, elapsed[1:] - 0.55)
    return np.searchsorted(changes, ticks, "right")
