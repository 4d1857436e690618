"""One recording of one gesture."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from gesture_jax.modalities.producer import Inputs

UNLABELLED = ""  # such a clip gets a prediction, and takes no part in training or in any accuracy


@dataclass(frozen=True)
class Clip:
    """A builder gives an `id` and `inputs`. For `train`, give `video`, `depth` or `skeleton` instead."""

    id: str = ""
    label: str = UNLABELLED
    inputs: Inputs = field(default_factory=dict)
    subject: int | str | None = None
    split: str | None = None  # "train", "validation" or "test", where the dataset gives one
    camera: int | None = None
    copy_of: str | None = None  # the id of another clip that shows the same footage
    _: KW_ONLY
    video: Any = field(default=None, compare=False, repr=False)  # each a path or an array
    depth: Any = field(default=None, compare=False, repr=False)
    skeleton: Any = field(default=None, compare=False, repr=False)

    @property
    def recordings(self) -> dict[str, Any]:
        given = {"video": self.video, "depth": self.depth, "skeleton": self.skeleton}
        return {kind: recording for kind, recording in given.items() if recording is not None}

    @property
    def footage(self) -> str:
        """Clips that share this must stay on one side of every split."""
        return self.copy_of or self.id
