"""Runs MediaPipe's networks under LiteRT, and maps between a frame and the crops that they take."""

from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from jaxtyping import Float

from gesture_jax.modalities.person.sighting import Affine, Frame


class Network:
    """A network that takes one square image, on one thread."""

    def __init__(self, path: Path) -> None:
        self._interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
        self._interpreter.allocate_tensors()
        (self._input,) = self._interpreter.get_input_details()
        self._outputs = self._interpreter.get_output_details()

    def run(self, image: Float[np.ndarray, "size size 3"]) -> list[np.ndarray]:
        self._interpreter.set_tensor(self._input["index"], image[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(output["index"])[0] for output in self._outputs]


def anchors(size: int, stride: int, per_cell: int) -> Float[np.ndarray, "anchors 2"]:
    """The centres that a detector's proposals are relative to, in pixels, for one of its grids."""
    centres = np.arange(stride / 2, size, stride)
    return np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 2).repeat(per_cell, axis=0)


def crop(frame: Frame, to_frame: Affine, size: int, border: int) -> Frame:
    """The square whose pixels `to_frame` maps into the frame. `border` is one of OpenCV's border modes."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(frame, to_frame, (size, size), flags=flags, borderMode=border)


def mapped(points: Float[np.ndarray, "n 2"], affine: Affine) -> Float[np.ndarray, "n 2"]:
    return points @ affine[:, :2].T + affine[:, 2]
