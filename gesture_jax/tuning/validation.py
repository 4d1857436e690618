from collections.abc import Sequence

from gesture_jax.data.clip import Clip
from gesture_jax.data.protocols import split_validation
from gesture_jax.experiment.settings import Settings


def validation_parts(
    settings: Settings, name: str, train: Sequence[Clip], given: Sequence[Clip]
) -> dict[str, tuple[Sequence[Clip], Sequence[Clip]]]:
    """By the name of each unit that is validated, the clips that it fits and those held out from it."""
    return {f"{name}_fit": (train, given) if given else split_validation(train, settings.seed)}
