"""One hand in one frame, and where to look for it in the next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from gesture_jax.modalities.person.sighting import Point, Region

WRIST = 0
KNUCKLES = [5, 9, 13]  # of the index, middle and ring fingers
WITHOUT_TIPS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # these move least when the fingers do

PADDING = 2.0  # a hand's region, over the box around those landmarks


def region_around(
    centre: Point, direction: Point, side: float, padding: float = 1, shift: float = 0.1
) -> Region:
    """A square with the fingers towards `direction`, moved `shift` sides that way and then padded."""
    up = _unit(direction) * max(side, 1)
    return Region(centre + shift * up, padding * up / 2)


def scaled(region: Region, factor: float) -> Region:
    return Region(region.centre, factor * region.up)


def _unit(direction: Point) -> Point:
    return direction / np.hypot(*direction) if direction.any() else np.array([0.0, -1.0])


@dataclass(frozen=True, eq=False)
class Hand:
    pixels: Float[np.ndarray, "21 3"]  # z is from the wrist, away from the camera, at the scale of x and y
    world: Float[np.ndarray, "21 3"]  # metres from the hand's middle, on the same axes
    presence: float  # the probability that this is a hand
    rightness: float  # the probability that it is a right hand, by its looks alone

    @property
    def points(self) -> Float[np.ndarray, "21 2"]:
        return self.pixels[:, :2]

    @cached_property
    def region(self) -> Region:
        """The crop that the landmark network expects for this hand."""
        up = _unit(np.average(self.points[KNUCKLES], axis=0, weights=(1, 2, 1)) - self.points[WRIST])
        axes = np.array([[-up[1], up[0]], up])
        upright = self.points[WITHOUT_TIPS] @ axes.T
        low, high = upright.min(axis=0), upright.max(axis=0)
        width, height = np.maximum(high - low, 1)
        side = max(width, height)
        return region_around((low + high) / 2 @ axes, up, side, PADDING, shift=0.1 * height / side)

    def distance(self, other: Hand) -> float:
        """The mean distance between two hands' landmarks, in sides of the larger region."""
        apart = np.linalg.norm(self.points - other.points, axis=1).mean()
        return float(apart / max(self.region.side, other.region.side))


type Pair = tuple[Hand | None, Hand | None]  # the performer's left and right
