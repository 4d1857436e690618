"""One recording of one gesture."""

from dataclasses import dataclass

from gesture_jax.modalities.producer import Inputs

UNLABELLED = ""  # such a clip gets a prediction, and takes no part in training or in any accuracy


@dataclass(frozen=True)
class Clip:
    id: str
    label: str
    inputs: Inputs
    subject: int | str | None = None
    split: str | None = None  # "train", "validation" or "test", where the dataset gives one
    camera: int | None = None
    copy_of: str | None = None  # the id of another clip that shows the same footage

    @property
    def footage(self) -> str:
        """Clips that share this must stay on one side of every split."""
        return self.copy_of or self.id
