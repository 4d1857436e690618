"""The producers of the hands alone, and of the hands with the upper body."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.encoding import EncodedFrames
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.modalities.target_person import EXTRACTION_SIDE
from gesture_jax.transforms.body import LAYOUTS, hand, pairs
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.layout import Layout
from gesture_jax.transforms.modality import Frames

if TYPE_CHECKING:
    from gesture_jax.modalities.hands.clip import Landmarks

# Each hand is a tree of its own, as it may be seen without the arm and the arm without it.
_HANDS = {"left_wrist": "left_wrist", **hand("left"), "right_wrist": "right_wrist", **hand("right")}
_BODY = {"nose": "nose", **pairs(mouth="nose", shoulder="nose", elbow="shoulder", forearm="elbow")}
_FROM_BLAZEPOSE = [LAYOUTS["mediapipe33"].joints.index(name.replace("forearm", "wrist")) for name in _BODY]
LEAST_FRAMES = 4  # with a hand; fewer are no gesture of the hands
_AXES = np.array([1, -1, 1], np.float32) / EXTRACTION_SIDE

HANDS = Layout.of("hands", **_HANDS)
HOLISTIC = Layout.of("holistic", **_BODY, **_HANDS)


@dataclass(frozen=True)
class HandKeypoints(Keypoints):
    """Joints of which the last 42 are the hands."""

    def read(self, frames: Frames) -> np.ndarray:
        """From the first frame with a hand to the last: people wait with their hands out of the picture."""
        clip = super().read(frames)
        shown = np.flatnonzero(~self.empty(clip[:, -len(_HANDS) :]))
        return clip[shown[0] : shown[-1] + 1] if len(shown) >= LEAST_FRAMES else clip


def in_picture(landmarks: Landmarks) -> np.ndarray:
    """The joints of `HOLISTIC` as x, y and z in pixels. The body's z is zero, as each wrist's is."""
    body = np.pad(landmarks.body[:, _FROM_BLAZEPOSE], ((0, 0), (0, 0), (0, 1)))
    body[np.isnan(body[..., 0])] = np.nan
    return np.concatenate([body, landmarks.hands.reshape(len(body), -1, 3)], axis=1)


@dataclass(frozen=True)
class Hands(Producer):
    """Places are in units of 480 pixels from the top left corner, with y up and z away from the camera."""

    name = "hands"
    needs = "video"
    modalities: ClassVar = {"hands": Keypoints(HANDS)}

    weights: str = field(default="", compare=False)  # a folder with the networks; else they are fetched

    def load(self, inputs: Inputs) -> Landmarks:
        if "landmarks" in inputs:
            return inputs["landmarks"].read()
        from gesture_jax.modalities.hands.clip import find_landmarks  # LiteRT loads only when it is used

        return find_landmarks(inputs["video"].read(EXTRACTION_SIDE), self.weights)

    def compute(self, loaded: Landmarks) -> dict[str, np.ndarray]:
        if np.isnan(loaded.hands).all():
            raise ClipError("no hand was found in the clip")
        return {"hands": in_picture(loaded)[:, len(_BODY) :] * _AXES}

    def tracked(self, encoded: Mapping[str, Sequence[bytes]]) -> float | None:
        """Counted from the first frame with a hand to the last, since hands enter and leave the picture."""
        modality = Keypoints(HANDS)
        frames = modality.read(EncodedFrames(encoded["hands"], modality.codec))
        return 1 - float(modality.empty(frames).mean())


@dataclass(frozen=True)
class Holistic(Hands):
    """The face, shoulders and arms as well. Either they or a hand must be seen."""

    name = "holistic"
    modalities: ClassVar = {"holistic": HandKeypoints(HOLISTIC)}

    def compute(self, loaded: Landmarks) -> dict[str, np.ndarray]:
        return {"holistic": in_picture(loaded) * _AXES}

    def tracked(self, encoded: Mapping[str, Sequence[bytes]]) -> float | None:
        return Producer.tracked(self, encoded)  # a body should be in every frame
