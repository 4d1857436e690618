"""The hourglass's examples and scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from gesture_jax.data.dataset import Dataset
from gesture_jax.errors import UserError
from gesture_jax.experiment.extractors.pictures import WRISTS, Pictures, moved_wrists, recolour, view
from gesture_jax.experiment.extractors.task import Assessment, Draw, Example, ExtractorTask, shown, spread
from gesture_jax.modalities.learned import stages
from gesture_jax.modalities.learned.networks import Trained
from gesture_jax.modalities.learned.stages import Mask, Points, from_box, person_box, to_box
from gesture_jax.training.extractor_losses import HeatMaps
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.keypoints import draw_skeleton
from gesture_jax.transforms.modality import Picture
from gesture_jax.transforms.spatial import Box

NEAR = 0.2  # torso lengths within which a joint counts as found
BASELINE_CLIPS = 200

_H36M, _UNIT = LAYOUTS["h36m"], (1, 1)


@dataclass(frozen=True, kw_only=True)
class JointsTask(ExtractorTask):
    modalities = ("frames", "masks", "joints")

    model: Literal["hourglass"] = "hourglass"

    @property
    def objective(self) -> HeatMaps:
        return HeatMaps()

    def examples(self, dataset: Dataset) -> Draw:
        pictures = Pictures(dataset)
        if not any(
            np.isfinite(stages.torso_lengths(pictures.joints(clip.id))).any() for clip in dataset.clips
        ):
            raise UserError("The hourglass learns from 2D joints, and no clip has any. Add joints.npy files.")

        def draw(clip: str, rng: np.random.Generator) -> Example:
            picture = pictures.draw(clip, rng)
            picture = view(picture, _jittered(person_box(picture.mask), rng), (self.size, self.size), 15, rng)
            known = (picture.joints.min(axis=1) >= 0) & (picture.joints.max(axis=1) <= self.size - 1)
            return {
                "input": (recolour(picture, rng) * _roughened(picture.mask, rng)).astype(np.uint8),
                "joints": np.where(known[:, None], picture.joints, 0).astype(np.float32),
                "known": known,
            }

        return draw

    def score(
        self, network: Trained, dataset: Dataset, train: Sequence[str], test: Sequence[str]
    ) -> Assessment:
        pictures, wanted, drawn = Pictures(dataset), shown(test), {}
        constant = _median_pose(pictures, train)
        errors, moved = [], []
        for clip in test:
            truth = pictures.joints(clip)
            video, masks = (
                records[clip][np.arange(len(truth))] for records in (pictures.frames, pictures.masks)
            )
            said, _ = stages.locate(network, video, masks)
            guessed = np.stack([from_box(constant, person_box(mask), _UNIT) for mask in masks])
            torso = np.maximum(stages.torso_lengths(truth), 1)[:, None]
            errors.append(np.linalg.norm(np.stack([said, guessed]) - truth, axis=-1) / torso)
            # A single picture shows no resting place.
            moved.append(moved_wrists(truth) if len(truth) > 1 else np.ones((1, 2), bool))
            if clip in wanted:
                drawn[clip] = _beside(*(frames[len(video) // 2] for frames in (video, masks, truth, said)))
        ours, theirs = (found(each, np.concatenate(moved)) for each in np.concatenate(errors, axis=1))
        return Assessment(ours, {"method": "the median training pose, in the person's box", **theirs}, drawn)


def found(errors: np.ndarray, moved: np.ndarray) -> dict[str, Any]:
    """The shares of joints within NEAR, from errors in torso lengths that are NaN for unknown joints."""

    def share(errors: np.ndarray) -> float | None:
        known = errors[np.isfinite(errors)]
        return float(np.mean(known <= NEAR)) if known.size else None

    return {
        "pck_wrists": share(errors[:, WRISTS][moved]),
        "pck": share(errors),
        "joint_pck": dict(zip(_H36M.joints, map(share, errors.T), strict=True)),
    }


def _jittered(box: Box, rng: np.random.Generator) -> Box:
    sides = box.height * np.exp(rng.uniform(-0.1, 0.12) + rng.normal(0, 0.05, 2))
    corner = (box.top, box.left) + (box.height - sides) / 2 + rng.normal(0, 0.025 * box.height, 2)
    return Box(*np.rint([*corner, *sides]).astype(int).tolist())


def _roughened(mask: Mask, rng: np.random.Generator) -> np.ndarray:
    """The share of each pixel that is kept, with an outline that strays as a segmentation's does."""
    soft = cv2.GaussianBlur((mask > 0).astype(np.float32), (0, 0), len(mask) / 100)
    level = cv2.resize(rng.uniform(0.15, 0.75, (6, 6)), mask.shape)
    return (0.5 + 3 * (soft - level)).clip(0, 1)[..., None] * (soft > 0.05)[..., None]


def _median_pose(pictures: Pictures, clips: Sequence[str]) -> Points:
    poses = []
    for index in spread(len(clips), BASELINE_CLIPS):
        joints = pictures.joints(clips[index])
        chosen = spread(len(joints), 5)
        boxes = map(person_box, pictures.masks[clips[index]][chosen])
        poses += [to_box(points, box, _UNIT) for points, box in zip(joints[chosen], boxes, strict=True)]
    return np.ma.median(np.ma.masked_invalid(poses), axis=0).filled(0)


def _beside(frame: Picture, mask: Mask, truth: Points, said: Points) -> Picture:
    box, panels = person_box(mask), []
    for points in (np.where(np.isfinite(truth), truth, said), said):
        panels.append(stages.cut_out(frame, mask, box, 160))
        draw_skeleton(panels[-1], to_box(points, box, (160, 160)), _H36M)
    return np.hstack(panels)
