"""Numeric types for settings. The config check enforces their bounds."""

from collections.abc import Callable
from typing import Annotated, Any


class _Bounds:
    """Gives pydantic its bounds without importing it, so that a `Schedule` needs only JAX."""

    def __init__(self, **bounds: int) -> None:
        self._bounds = bounds

    def __get_pydantic_core_schema__(self, source: type, schema: Callable[[type], Any]) -> dict[str, Any]:
        return schema(source) | self._bounds


Count = Annotated[int, _Bounds(ge=1)]
Whole = Annotated[int, _Bounds(ge=0)]
Positive = Annotated[float, _Bounds(gt=0)]
Amount = Annotated[float, _Bounds(ge=0)]
Share = Annotated[float, _Bounds(ge=0, lt=1)]
