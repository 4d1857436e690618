"""Works out from recordings what a layout would say: which joints are joined, and which are twins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from jaxtyping import Float

from gesture_jax.transforms import temporal
from gesture_jax.transforms.joints import Joints
from gesture_jax.transforms.layout import Layout

FRAMES = 6  # of each clip
MOST_PAIRED = 80  # joints; pairing more would take too long, so they are taken to have no twins
ASYMMETRY = 0.05  # bodies measure under 0.03, and a single hand over 0.06
TURNED = 70  # degrees; a clip that leans by less is never refused
MARGIN = 25  # degrees by which a clip may lean further than any training clip


def _poses(clips: Sequence[Joints]) -> Float[np.ndarray, "poses joints axes"]:
    return np.concatenate([clip[temporal.nearest(len(clip), FRAMES)] for clip in clips])


def _distances(clips: Sequence[Joints]) -> tuple[np.ndarray, np.ndarray]:
    """The median distance between each two joints, in units of a pose's size, and how much it varies."""
    poses = _poses(clips)
    poses = poses[:: 1 + poses.size * poses.shape[1] // 2**25]  # bounds the memory
    distances = np.ma.masked_invalid(np.linalg.norm(poses[:, :, None] - poses[:, None], axis=-1))
    distances = distances / distances.mean(axis=(1, 2))[:, None, None]
    usual = np.ma.median(distances, axis=0)
    return usual.filled(10), np.abs(distances - usual).mean(axis=0).filled(0)


def _tree(lengths: Float[np.ndarray, "joints joints"], root: int) -> tuple[int, ...]:
    """The parents in a minimum spanning tree, by Prim's algorithm."""
    parents, nearest, outside = np.full(len(lengths), root), lengths[root].copy(), np.ones(len(lengths), bool)
    outside[root] = False
    while outside.any():
        joint = int(np.where(outside, nearest, np.inf).argmin())
        outside[joint] = False
        closer = outside & (lengths[joint] < nearest)
        parents[closer], nearest[closer] = joint, lengths[joint, closer]
    return tuple(parents.tolist())


def _reflections(pose: Float[np.ndarray, "joints axes"]) -> Iterator[np.ndarray]:
    """For each plane between two joints that lie side by side, each joint's nearest mirror image."""
    for a, b in combinations(pose, 2):
        normal = (a - b) / max(np.linalg.norm(a - b), 1e-9)
        if abs(normal[0]) < 0.7:
            continue
        image = pose - 2 * np.outer((pose - (a + b) / 2) @ normal, normal)
        apart, twins = np.linalg.norm(pose[:, None] - image, axis=-1), np.arange(len(pose))
        while np.isfinite(apart.min()):
            one, other = np.unravel_index(apart.argmin(), apart.shape)
            twins[one], twins[other] = other, one
            apart[[one, other]] = apart[:, [one, other]] = np.inf
        yield twins


def _exchanges(twins: np.ndarray) -> Iterator[np.ndarray]:
    """Each pairing in which two joints are paired anew, and so are their old twins."""
    for a, b in combinations(range(len(twins)), 2):
        changed = twins.copy()
        changed[twins[[a, b]]] = twins[[b, a]] if twins[a] != a and twins[b] != b else twins[[a, b]]
        changed[[a, b]] = b, a
        yield changed


def _twins(usual: np.ndarray, variation: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Pairs the joints so that the distances which vary least, such as bones, are alike on both sides."""
    alone = np.arange(len(usual))
    steadiness = (usual > 0) / (variation / usual.clip(1e-6) + 0.05) ** 2

    def asymmetry(twins: np.ndarray) -> float:
        if 2 * np.sum(twins != alone) <= len(alone):
            return np.inf
        swapped = usual[twins][:, twins]
        change = np.average(np.abs(swapped - usual) / (swapped + usual + 1e-6), weights=steadiness + 1e-9)
        return change + ASYMMETRY * np.mean(twins == alone)  # joints without a twin would cost nothing

    if len(usual) > MOST_PAIRED:
        return alone
    best = min(_reflections(pose), key=asymmetry, default=alone)
    while asymmetry(better := min(_exchanges(best), key=asymmetry, default=best)) < asymmetry(best):
        best = better
    return best if asymmetry(best) < ASYMMETRY else alone


def infer_layout(clips: Sequence[Joints]) -> Layout:
    """Bones join joints that stay close, at a steady distance. A single hand has no twins."""
    usual, variation = _distances(clips)
    poses = np.ma.masked_invalid(_poses(clips))
    centred = poses - poses.mean(axis=1)[:, None]
    pose = np.ma.median(centred / centred.std(axis=(1, 2))[:, None, None], axis=0).filled(0)
    twins, lengths = _twins(usual, variation, pose), usual + 4 * variation
    sides = np.sign(pose[:, 0] - pose[twins, 0]).astype(int)
    lengths = (lengths + lengths[twins][:, twins]) / 2 + 100 * (
        np.outer(sides, sides) < 0
    )  # no bone crosses over
    names = [
        f"{('', 'left_', 'right_')[side]}joint{min(joint, twins[joint]) if side else joint}"
        for joint, side in enumerate(sides)
    ]
    root = min(range(len(names)), key=lambda joint: (twins[joint] != joint, lengths[joint].mean()))
    return Layout(tuple(names), _tree(lengths, root))


@dataclass(frozen=True)
class Upright:
    """A line between two joints that points the same way in all of a dataset's clips, as a spine does."""

    start: int
    end: int
    direction: tuple[float, float, float]
    limit: float = 180.0  # degrees; a clip that is always further off has other axes

    @classmethod
    def find(cls, clips: Sequence[Joints], layout: Layout) -> Upright:
        """The steadiest line from the root."""
        lines = np.ma.masked_invalid(_poses(clips))
        lines = lines - lines[:, [layout.root]]
        units = lines / np.sqrt(np.square(lines).sum(axis=-1))[..., None]
        means = units.mean(axis=0).filled(0)
        # Only a line along the picture's height tells one up axis from another.
        end = int(np.abs(means[:, 1:]).max(axis=1).argmax())
        direction = means[end] / max(np.linalg.norm(means[end]), 1e-9)
        line = cls(layout.root, end, tuple(direction.round(3).tolist()))
        return replace(line, limit=round(max(TURNED, MARGIN + max(map(line.degrees_off, clips)))))

    def degrees_off(self, clip: Joints) -> float:
        """How near the line comes to its usual direction."""
        lines = clip[:, self.end, :3] - clip[:, self.start, :3]
        lines = lines[np.linalg.norm(lines, axis=-1) > 0]  # NaN is not above zero either
        cosines = lines @ self.direction / np.linalg.norm(lines, axis=-1)
        return float(np.degrees(np.arccos(cosines.max().clip(-1, 1)))) if len(lines) else 0.0
