"""One recording of one gesture."""

from dataclasses import dataclass

from gesture_jax.modalities.producer import Inputs


@dataclass(frozen=True)
class Clip:
    id: str
    label: str
    inputs: Inputs
    subject: int | str | None = None
