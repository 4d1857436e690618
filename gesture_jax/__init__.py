"""Multi-modal gesture recognition on JAX and Flax."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gesture_jax.inference.recognizer import Recognizer

__all__ = ["Recognizer"]


def __getattr__(name: str) -> Any:
    """Imports JAX only for those who ask for the recogniser."""
    if name == "Recognizer":
        from gesture_jax.inference.recognizer import Recognizer

        return Recognizer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
