"""Looks at a few of a user's clips, and chooses the streams that suit them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.person.sighting import KNEES
from gesture_jax.modalities.producer import Inputs
from gesture_jax.modalities.target_person import EXTRACTION_SIDE
from gesture_jax.transforms.temporal import nearest

CANDIDATES = ("rgb", "flow", "depth", "person", "pose", "skeleton", "hands", "holistic")

CLIPS, FRAMES = 12, 12  # that are looked at
SMALLEST_HAND = 40  # pixels of 480; in a smaller one the fingers are a guess


class _Shows(NamedTuple):
    body: bool
    legs: bool
    hands: bool


def _look(video: Video, weights: str) -> _Shows:
    from gesture_jax.modalities.hands.clip import find_landmarks  # LiteRT loads only when it is used

    try:
        found = find_landmarks(video[np.unique(nearest(len(video), FRAMES))], weights)
    except ClipError:
        return _Shows(False, False, False)
    sizes = np.ptp(found.hands[..., :2], axis=2).max(axis=-1) * EXTRACTION_SIDE / min(video.shape[1:3])
    return _Shows(
        body=bool(np.isfinite(found.body[:, 0, 0]).mean() >= 1 / 2),
        legs=(found.body[:, KNEES, 1] < video.shape[1]).mean() >= 1 / 2,
        hands=(sizes >= SMALLEST_HAND).any(axis=1).mean() >= 1 / 4,
    )


def _for_videos(clips: Sequence[Inputs], weights: str) -> tuple[list[str], str]:
    seen = []
    for index in np.unique(nearest(len(clips), CLIPS)):
        with suppress(ClipError):  # the build says what is wrong
            seen.append(_look(clips[index]["video"].read(EXTRACTION_SIDE), weights))
    body, legs, hands = np.mean(seen, axis=0) if seen else (1, 1, 0)
    if hands >= 1 / 2 and body < 3 / 4:
        return ["hands"], "the videos show hands, often without a body"
    if body < 1 / 2:
        return ["rgb", "flow"], "most videos show neither a person nor a hand"
    if hands < 1 / 2:
        return ["person", "pose"], "the videos show a person, whose hands are too small or out of view"
    if legs < 1 / 2:
        return ["holistic"], "the videos show hands and an upper body"
    return ["person", "pose", "holistic"], "the videos show a whole person and their hands"


def choose_streams(clips: Sequence[Inputs], weights: str = "") -> tuple[list[str], str]:
    """Some of `CANDIDATES`, and the reason. `weights` is a folder with MediaPipe's networks."""
    streams: list[str] = []
    reasons = []
    if videos := [inputs for inputs in clips if "video" in inputs]:
        streams, reason = _for_videos(videos, weights)
        reasons.append(reason)
    if sensors := [kind for kind in ("depth", "skeleton") if any(kind in inputs for inputs in clips)]:
        reasons.append(f"there are {' and '.join(sensors)} files")
    return streams + sensors, ", and ".join(reasons)
