"""Says of each frame whether someone is moving, and turns a window of frames into a clip."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import shrunk
from gesture_jax.inference.inputs import as_source
from gesture_jax.inference.live.footage import Timed
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.person.blazepose import BlazePose, to_pose, to_target
from gesture_jax.modalities.person.sighting import ELBOWS, KNEES, NOSE, SHOULDERS, WRISTS, Frame, Sighting
from gesture_jax.modalities.person.target import NOBODY
from gesture_jax.modalities.producer import Inputs, Source
from gesture_jax.transforms.sampling import Frames

LOOKBACK = 0.25  # seconds; a frame is compared with the one this long before
JOINT_STEP = 0.025  # of the person's region; a joint that travels further has moved
RAISED = 8  # such steps; what a hand that comes into view is taken to have risen
GREY_STEP = 12  # a pixel that changes by more has moved
MOVED_SHARE = 0.001  # of the pixels
IN_VIEW = 0.7  # the share of a window in which the person must be seen

_WATCHED = [NOSE, *ELBOWS, *WRISTS, *KNEES]

WindowInputs = tuple[Inputs, Mapping[str, Frames]]  # the inputs, and the modalities that are ready


@dataclass(frozen=True, eq=False)
class Moment:
    time: float
    moving: bool
    posture: np.ndarray | None  # what the observer compares; None with nobody in view
    frame: Frame
    person: Sighting | None = None


class _Past:
    def __init__(self) -> None:
        self._postures: deque[tuple[float, np.ndarray]] = deque()

    def before(self, time: float, posture: np.ndarray) -> np.ndarray:
        """Remembers `posture`, and returns the latest one that is at least LOOKBACK older."""
        self._postures.append((time, posture))
        while len(self._postures) > 1 and self._postures[1][0] <= time - LOOKBACK:
            self._postures.popleft()
        return self._postures[0][1]


class PictureObserver:
    """Anything that changes in the picture is movement."""

    def moments(self, frames: Iterable[Timed]) -> Iterator[Moment]:
        past = _Past()
        for time, frame in frames:
            size = shrunk(frame.shape[0], frame.shape[1], 120)[::-1]
            grey = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
            posture = cv2.blur(grey, (3, 3))
            yield Moment(time, self.departure(past.before(time, posture), posture) > 1, posture, frame)

    def departure(self, rest: np.ndarray, posture: np.ndarray) -> float:
        """How far `posture` is from `rest`, in units of the least that counts as movement."""
        change = posture.astype(np.int16) - rest
        moved = np.abs(change - np.median(change)) > GREY_STEP  # the median is a change of exposure
        return float(moved.mean()) / MOVED_SHARE

    def clip(self, window: Sequence[Moment]) -> WindowInputs:
        frames = [moment.frame for moment in window]
        return {"video": Source(lambda side: as_source("video", frames).read(side), "window")}, {}


class PersonObserver(PictureObserver):
    """Only the target's limbs count, relative to their shoulders: not bystanders, nor a shaking camera."""

    def __init__(self, extractor: BlazePose, pose_only: bool) -> None:
        self._extractor, self._pose_only = extractor, pose_only

    def moments(self, frames: Iterable[Timed]) -> Iterator[Moment]:
        follow, past = self._extractor.follower(), _Past()
        for time, frame in frames:
            if (person := follow(frame)) is None:
                yield Moment(time, False, None, frame)
                continue
            joints = person.pixels[_WATCHED]
            posture = (joints - person.pixels[SHOULDERS].mean(axis=0)) / (JOINT_STEP * person.region.side)
            posture[((joints < 0) | (joints >= frame.shape[1::-1])).any(axis=1)] = np.nan  # a mere guess
            steps = np.linalg.norm(posture - past.before(time, posture), axis=1)
            yield Moment(time, bool((steps > 1).any()), posture, frame, person)

    def departure(self, rest: np.ndarray, posture: np.ndarray) -> float:
        """Only raising a limb counts: someone who lowers one has come to rest."""
        came_into_view = np.isnan(rest[:, 1]) & ~np.isnan(posture[:, 1])
        return float(np.nanmax(np.where(came_into_view, RAISED, rest[:, 1] - posture[:, 1]), initial=0))

    def clip(self, window: Sequence[Moment]) -> WindowInputs:
        track = {index: moment.person for index, moment in enumerate(window) if moment.person}
        if len(track) < IN_VIEW * len(window):
            raise ClipError(NOBODY)
        inputs, _ = super().clip(window)
        if self._pose_only:  # body parts would cost more than all else
            return inputs, {"pose": to_pose(track)}
        height, width, _ = window[0].frame.shape
        return {**inputs, "target": Source(lambda: to_target(track, len(window), height, width), "track")}, {}


def observer_for(wanted: Collection[str], modalities: Modalities) -> PictureObserver:
    """The observer that suits a model whose streams read the `wanted` modalities."""
    of_person = set(wanted) & set(modalities.person.codecs)
    if not of_person or modalities.person.extractor:  # a trained extractor takes whole clips
        return PictureObserver()
    return PersonObserver(BlazePose(modalities.person.weights), pose_only=of_person == {"pose"})
