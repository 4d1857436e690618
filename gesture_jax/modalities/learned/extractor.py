"""Paper 2's pipeline: segment, choose the target, remove the background, find 2D joints, lift them to 3D."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from gesture_jax.formats.video import Video
from gesture_jax.modalities.learned import stages
from gesture_jax.modalities.learned.choice import keep_target
from gesture_jax.modalities.learned.files import MODELS, extractor_digest, find_file
from gesture_jax.modalities.learned.networks import Trained
from gesture_jax.modalities.person.joints import bridged, stretches
from gesture_jax.modalities.person.target import Target
from gesture_jax.transforms.joints import Joints

SURE = 0.3  # a joint found with less confidence counts as dropped


@dataclass(frozen=True)
class Learned:
    """An Extractor."""

    refinenet: Trained
    hourglass: Trained
    pose3d: Trained

    @classmethod
    def load(cls, folder: str | Path) -> Learned:
        return _load(Path(folder), extractor_digest(folder))

    def __call__(self, video: Video) -> Target:
        parts = keep_target(stages.segment(self.refinenet, video))
        found = parts.max(axis=(1, 2)) > 0
        pixels, pose = (np.zeros((len(video), 17, axes), np.float32) for axes in (2, 3))
        for seen in stretches(np.flatnonzero(found)):
            points, confidence = stages.locate(self.hourglass, video[seen], parts[seen])
            pixels[seen] = points = stages.hold_dropped(points, confidence >= SURE)
            pose[seen] = self._lift(bridged(seen, points))[seen - seen[0]]
        return Target(parts, pose, pixels, found)

    def _lift(self, pixels: stages.Points) -> Joints:
        """The camera is unknown, so the person is shown at the place and size that Pose_3D is used to."""
        usual, (centre, spread) = self.pose3d.design, stages.placement(pixels)
        return stages.lift(
            self.pose3d, (pixels - centre) * (1, -1) * usual.spread / spread + (0, usual.height)
        )


@lru_cache(maxsize=2)
def _load(folder: Path, digest: str) -> Learned:
    return Learned(*(Trained.load(find_file(folder, model), model) for model in MODELS))
