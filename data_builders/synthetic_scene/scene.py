"""One clip: who stands where, and what each sensor records of it."""

from dataclasses import dataclass
from enum import IntEnum, auto

import cv2
import numpy as np
from jaxtyping import Float32, UInt8, UInt16

from data_builders.synthetic_scene.figure import Capsule, Figure, Pose, Vector
from data_builders.synthetic_scene.gestures import GESTURES
from data_builders.synthetic_scene.render import project, rasterise
from data_builders.synthetic_scene.room import random_room
from gesture_jax.transforms.body import LAYOUTS, PARTS

WALL_DISTANCE = 6.5  # metres
BYSTANDER_CHANCE = 0.3


class _Draw(IntEnum):
    """Independent random streams, so that every method sees the same scene whatever it leaves out."""

    SUBJECT = auto()
    PLACE = auto()
    TAKE = auto()
    ROOM = auto()
    BYSTANDER = auto()


@dataclass(frozen=True)
class Scene:
    """One take of a gesture by a subject. The same fields always give the same arrays."""

    seed: int
    subject: int
    gesture: str
    take: int

    def __post_init__(self) -> None:
        if self.gesture not in GESTURES:
            raise ValueError(f"Unknown gesture {self.gesture!r}; choose from {', '.join(GESTURES)}")

    def video(self) -> UInt8[np.ndarray, "time height width 3"]:
        """RGB frames of the subject in a room, at times with a bystander."""
        capsules = self._body()
        capsules += self._bystander(frames=len(capsules[0].start))
        surface = rasterise(capsules)
        skirting = project(np.array([0, self._place()[1], WALL_DISTANCE]))[1]
        video = np.tile(random_room(self._rng(_Draw.ROOM), round(skirting)), (len(surface.depth), 1, 1, 1))
        covered = np.flatnonzero(surface.capsule > 0)
        colours = np.array([capsule.colour for capsule in capsules])[surface.capsule.take(covered) - 1]
        video[np.unravel_index(covered, surface.capsule.shape)] = (
            colours * surface.light.take(covered)[:, None]
        )
        for frame in video:
            cv2.GaussianBlur(frame, (3, 3), 0.5, dst=frame)  # a lens's softness hides the jagged edges
        return video

    def depth(self) -> UInt16[np.ndarray, "time height width"]:
        """Millimetres to the subject along the camera's axis, and 0 everywhere else."""
        surface = rasterise(self._body())
        return np.where(surface.capsule > 0, 1000 * surface.depth, 0).round().astype(np.uint16)

    def parts(self) -> UInt8[np.ndarray, "time height width"]:
        """The subject's body parts, as indices into `PARTS`."""
        capsules = self._body()
        labels = np.array([0, *(PARTS.index(capsule.part) for capsule in capsules)], np.uint8)
        return labels.take(rasterise(capsules).capsule)

    def joints(self) -> Float32[np.ndarray, "time 17 3"]:
        """The subject's `h36m` joints, in metres from the camera."""
        pose = self._pose()
        return np.stack([pose[name] for name in LAYOUTS["h36m"].joints], axis=1, dtype=np.float32)

    def pixels(self) -> Float32[np.ndarray, "time 17 2"]:
        """Where the joints lie in the image, as (x, y)."""
        return project(self.joints()).astype(np.float32)

    def _rng(self, draw: _Draw) -> np.random.Generator:
        return np.random.default_rng([draw, self.seed, self.subject, GESTURES.index(self.gesture), self.take])

    def _figure(self) -> Figure:
        rng = np.random.default_rng([_Draw.SUBJECT, self.seed, self.subject])
        return Figure.random(rng, left_handed=self.subject % 3 == 0)  # any three in a row have both hands

    def _place(self) -> Vector:
        """The point on the floor where the subject stands."""
        return self._rng(_Draw.PLACE).uniform([-0.35, -1.1, 3.45], [0.35, -1.02, 3.95])

    def _pose(self) -> Pose:
        rng = self._rng(_Draw.TAKE)
        pose = self._figure().perform(self.gesture, int(rng.integers(20, 37)), rng)
        return _placed(pose, self._place(), turn=rng.uniform(-0.45, 0.45))

    def _body(self) -> list[Capsule]:
        return self._figure().capsules(self._pose())

    def _bystander(self, frames: int) -> list[Capsule]:
        """Sometimes a stranger, behind and to one side, whose gesture has nothing to do with the label."""
        rng = self._rng(_Draw.BYSTANDER)
        if rng.random() > BYSTANDER_CHANCE:
            return []
        figure = Figure.random(rng, left_handed=rng.random() < 0.5)
        pose = figure.perform(rng.choice(GESTURES), frames, rng)
        x, floor, _ = self._place()
        place = np.array([-np.sign(x) * rng.uniform(1.5, 2), floor, rng.uniform(5.2, 6)])
        return figure.capsules(_placed(pose, place, turn=rng.uniform(-1, 1)))


def _placed(pose: Pose, place: Vector, turn: float) -> Pose:
    """Turns a pose about the vertical by `turn` radians, and moves it to `place`."""
    cos, sin = np.cos(turn), np.sin(turn)
    rotation = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    return {name: joint @ rotation + place for name, joint in pose.items()}
