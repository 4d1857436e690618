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
from gesture_jax.modalities.hands.clip import to_landmarks
from gesture_jax.modalities.hands.hand import Hand, Pair
from gesture_jax.modalities.hands.producer import Hands
from gesture_jax.modalities.hands.tracker import HandTracker
from gesture_jax.modalities.person.blazepose import BlazePose, to_pose, to_target
from gesture_jax.modalities.person.sighting import ELBOWS, KNEES, NOSE, SHOULDERS, WRISTS, Frame, Sighting
from gesture_jax.modalities.person.target import NOBODY
from gesture_jax.modalities.producer import Inputs, Source
from gesture_jax.transforms.sampling import Frames

LOOKBACK = 0.25  # seconds; a frame is compared with the one this long before
JOINT_STEP = 0.025  # of the person's region; a joint that travels further has moved
FINGER_STEP = 0.15  # likewise, of a hand's region
RAISED = 8  # such steps; what a hand that comes into view is taken to have risen
GREY_STEP = 12  # a pixel that changes by more has moved
MOVED_SHARE = 0.001  # of the pixels
CLOSE_UP_STRIDE = 6  # frames from one look for a body to the next, while hands are seen without one
IN_VIEW = 0.7  # the share of a window in which the person must be seen

_WATCHED = [NOSE, *ELBOWS, *WRISTS, *KNEES]
_FINGERTIPS = [4, 8, 12, 16, 20]

WindowInputs = tuple[Inputs, Mapping[str, Frames]]  # the inputs, and the modalities that are ready


@dataclass(frozen=True, eq=False)
class Moment:
    time: float
    moving: bool
    posture: np.ndarray | None  # what the observer compares; None with nobody in view
    frame: Frame
    person: Sighting | None = None
    hands: Pair = (None, None)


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

    def __init__(self, weights: str, pose_only: bool, hands: bool) -> None:
        self._weights, self._pose_only, self._hands = weights, pose_only, hands

    def moments(self, frames: Iterable[Timed]) -> Iterator[Moment]:
        follow, past = BlazePose(self._weights).follower(), _Past()
        find_hands = HandTracker(self._weights) if self._hands else lambda *_: (None, None)
        close_up = False
        for number, (time, frame) in enumerate(frames):
            person = None if close_up and number % CLOSE_UP_STRIDE else follow(frame)
            hands = find_hands(frame, person)
            close_up = any(hands) and not person
            if not (person or any(hands)):
                yield Moment(time, False, None, frame)
                continue
            posture = np.concatenate([_limbs(person, frame), *(_fingers(hand, person) for hand in hands)])
            steps = np.linalg.norm(posture - past.before(time, posture), axis=1)
            yield Moment(time, bool((steps > 1).any()), posture, frame, person, hands)

    def departure(self, rest: np.ndarray, posture: np.ndarray) -> float:
        """Only raising a limb counts: someone who lowers one has come to rest."""
        came_into_view = np.isnan(rest[:, 1]) & ~np.isnan(posture[:, 1])
        return float(np.nanmax(np.where(came_into_view, RAISED, rest[:, 1] - posture[:, 1]), initial=0))

    def clip(self, window: Sequence[Moment]) -> WindowInputs:
        if sum(moment.posture is not None for moment in window) < IN_VIEW * len(window):
            raise ClipError(NOBODY)
        bodies, (height, width, _) = [moment.person for moment in window], window[0].frame.shape
        track = {index: person for index, person in enumerate(bodies) if person}
        inputs = {
            **super().clip(window)[0],
            "target": Source(lambda: to_target(track, len(window), height, width), "track")
            if track
            else Source.unusable(NOBODY),
            "landmarks": Source(lambda: to_landmarks([moment.hands for moment in window], bodies), "track"),
        }
        # Body parts would cost more than all else.
        return inputs, {
            "pose": to_pose(track, len(window), keep_gaps=True)
        } if self._pose_only and track else {}


def _limbs(person: Sighting | None, frame: Frame) -> np.ndarray:
    """In steps from the shoulders; NaN outside the picture, where the network only guesses."""
    if not person:
        return np.full((len(_WATCHED), 2), np.nan)
    joints = person.pixels[_WATCHED]
    places = (joints - person.pixels[SHOULDERS].mean(axis=0)) / (JOINT_STEP * person.region.side)
    return np.where(((joints < 0) | (joints >= frame.shape[1::-1])).any(axis=1)[:, None], np.nan, places)


def _fingers(hand: Hand | None, person: Sighting | None) -> np.ndarray:
    """In steps from the wrist or, without a body to show how the wrist moves, from the picture's corner."""
    if not hand:
        return np.full((len(_FINGERTIPS), 2), np.nan)
    return (hand.points[_FINGERTIPS] - (hand.points[0] if person else 0)) / (FINGER_STEP * hand.region.side)


def observer_for(wanted: Collection[str], modalities: Modalities) -> PictureObserver:
    """The observer that suits a model whose streams read the `wanted` modalities."""
    person = modalities.person
    of_person = set(wanted) & set(person.modalities)
    hands = [producer for producer in modalities.making(wanted).values() if isinstance(producer, Hands)]
    if not (of_person or hands) or person.extractor:  # a trained extractor takes whole clips
        return PictureObserver()
    return PersonObserver((hands or [person])[0].weights, pose_only=of_person == {"pose"}, hands=bool(hands))
