"""What a search space is made of."""

from dataclasses import dataclass

import numpy as np

Value = bool | int | float | str
Params = dict[str, Value]  # by the key that follows `--config.`


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`. In a config, a list stands for a choice between its values."""

    low: int | float
    high: int | float
    log: bool = False  # evenly spread in their logarithm
    points: int = 3  # of a grid

    def __contains__(self, value: Value) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def rounded(self, value: float) -> float:
        """Three digits keep commands readable, and no sweep can tell a fourth."""
        return round(value) if self.whole else min(max(float(f"{value:.3g}"), self.low), self.high)

    def grid(self) -> list[Value]:
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, self.points)
        return list(dict.fromkeys(self.rounded(value) for value in values.tolist()))


Space = dict[str, Range | list[Value]]


def as_overrides(params: Params) -> dict[str, str]:
    return {key: str(value) for key, value in params.items()}
