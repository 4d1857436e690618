"""What counts as a gesture in a long video."""

from collections.abc import Sequence
from dataclasses import dataclass

from gesture_jax.errors import UserError

BACKGROUND = "background"  # a class of this name is never reported

_RANGES = {"threshold": (0, 1), "pause": (0.1, 10), "window": (0.5, 10)}


@dataclass(frozen=True, kw_only=True)
class Rules:
    threshold: float = 0.5  # the confidence that an event needs
    pause: float = 0.5  # seconds of stillness that end a gesture
    window: float = 3.0  # seconds that a gesture usually takes; one that ends in a pause may take twice that
    ignore: Sequence[str] = ()  # more classes that are not gestures

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise UserError(f"The {name} cannot be {getattr(self, name)}. Give {low} to {high}.")

    def quiet_classes(self, classes: Sequence[str]) -> set[str]:
        if unknown := [name for name in self.ignore if name not in classes]:
            raise UserError(f"There is no class {unknown[0]!r} to ignore. Choose from {', '.join(classes)}.")
        return {name for name in classes if name in self.ignore or name.casefold() == BACKGROUND}
