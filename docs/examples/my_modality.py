"""A modality of your own: how much each cell of a grid changes from one frame to the next.

gesture-jax main --plugin my_modality.py --config my_videos:streams=change ...
"""

from dataclasses import dataclass

import cv2
import numpy as np

import gesture_jax as gj


@gj.register
@dataclass(frozen=True)
class Change(gj.Producer):
    name = "change"
    needs = "video"
    revision = 1  # raise it whenever you change what the code computes

    cells: int = 8  # along each side; --config.modalities.change.cells sets it

    @property
    def modalities(self):
        mirrored = np.arange(self.cells**2).reshape(self.cells, -1)[:, ::-1]
        return {"change": gj.Features(self.cells**2, tuple(mirrored.ravel().tolist()))}

    def load(self, inputs):
        return inputs["video"].read(64)  # uint8 RGB, 64 pixels on the short side

    def compute(self, video):
        changes = np.abs(np.diff(video.mean(axis=-1, dtype=np.float32), axis=0))
        grids = [cv2.resize(each, (self.cells, self.cells), interpolation=cv2.INTER_AREA) for each in changes]
        return {"change": np.reshape(grids, (len(grids), -1))}
