"""RefineNet's examples and scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import flax.linen as nn
import numpy as np

from gesture_jax.data.dataset import Dataset
from gesture_jax.evaluation.metrics import confusion
from gesture_jax.experiment.extractors.pictures import Pictures, recolour, view
from gesture_jax.experiment.extractors.task import Assessment, Draw, Example, ExtractorTask, shown, spread
from gesture_jax.modalities.learned.networks import Trained
from gesture_jax.modalities.learned.stages import Masks, person_box, segment
from gesture_jax.runtime.limits import Amount, Count
from gesture_jax.training.extractor_losses import Segmentation
from gesture_jax.training.loop import Variables
from gesture_jax.transforms.body import PALETTE, PARTS
from gesture_jax.transforms.modality import Picture
from gesture_jax.transforms.spatial import Box, crop

ANYWHERE = 0.2  # the share of patches that are not placed on the person
BASELINE_CLIPS, BASELINE_SIZE = 200, (240, 320)


@dataclass(frozen=True, kw_only=True)
class PartsTask(ExtractorTask):
    modalities = ("frames", "masks", "joints")

    model: Literal["refinenet"] = "refinenet"
    pretrained: str  # the backbone's ImageNet weights
    frozen: bool = False  # a pretrained backbone's stem and first stage do not train
    patch: tuple[Count, Count]  # the height and width of a training input
    zoom: Amount  # its scale varies by up to e to this power, either way
    scored_frames: Count = 12  # of each test clip

    def module(self, dtype: str) -> nn.Module:
        return self.design.module(dtype, frozen=self.frozen and bool(self.pretrained))

    def start(self, variables: Variables) -> Variables:
        if not self.pretrained:
            return variables
        from gesture_jax.models.pretrained import load_pretrained  # the hub's client is slow to import

        backbone = {name: tree["backbone"] for name, tree in variables.items()}
        left_out = [f"layer{stage}." for stage in range(len(self.design.module().depths) + 1, 5)]
        loaded = load_pretrained(self.pretrained, self.network, backbone, left_out=left_out).variables
        return {name: tree | {"backbone": loaded[name]} for name, tree in variables.items()}

    @property
    def objective(self) -> Segmentation:
        return Segmentation()

    def examples(self, dataset: Dataset) -> Draw:
        pictures = Pictures(dataset)

        def draw(clip: str, rng: np.random.Generator) -> Example:
            picture = pictures.draw(clip, rng)
            patch = view(picture, self._box(picture.mask, rng), self.patch, 12, rng)
            return {"input": recolour(patch, rng), "parts": patch.mask}

        return draw

    def _box(self, mask: np.ndarray, rng: np.random.Generator) -> Box:
        scale = min(mask.shape) / self.size * np.exp(rng.uniform(-1, 1) * self.zoom + rng.normal(0, 0.05, 2))
        sides = np.maximum(scale * self.patch, 1)
        left, top, width, height = cv2.boundingRect(mask)
        # A patch holds about as much of the person as it can, wherever that leaves them in it.
        slack = 0.4 * np.abs(sides - (height, width)) + 0.12 * sides
        centre = (top + height / 2, left + width / 2) + rng.uniform(-1, 1, 2) * slack
        if rng.random() < ANYWHERE:
            centre = rng.random(2) * mask.shape
        corner = np.clip(centre - sides / 2, 0, np.maximum(mask.shape - sides, 0))
        return Box(*np.rint([*corner, *sides]).astype(int).tolist())

    def score(
        self, network: Trained, dataset: Dataset, train: Sequence[str], test: Sequence[str]
    ) -> Assessment:
        pictures, wanted, drawn = Pictures(dataset), shown(test), {}
        constant = _commonest_labels(pictures, train)
        counts = np.zeros((2, len(PARTS), len(PARTS)), int)
        for clip in test:
            stored = pictures.masks[clip]
            chosen = spread(len(stored), self.scored_frames)
            video, truth = pictures.frames[clip][chosen], stored[chosen]
            said = segment(network, video)
            guessed = np.broadcast_to(_resized(constant, truth.shape[1:]), truth.shape)
            counts += [
                confusion(x.ravel().astype(int), truth.ravel().astype(int), len(PARTS))
                for x in (said, guessed)
            ]
            if clip in wanted:
                drawn[clip] = _beside(*(frames[len(video) // 2] for frames in (video, truth, said)))
        baseline = {"method": "each pixel's commonest training label", **overlaps(counts[1])}
        return Assessment(overlaps(counts[0]), baseline, drawn)


def overlaps(counts: np.ndarray) -> dict[str, Any]:
    """IoUs over all pixels, from their confusion matrix. Parts that the labels never show are left out."""
    both, truth = np.diag(counts), counts.sum(axis=1)
    either = truth + counts.sum(axis=0) - both
    parts = {name: both[i] / either[i] for i, name in enumerate(PARTS) if i and truth[i]}
    person = counts[1:, 1:].sum() / (counts.sum() - counts[0, 0])
    return {"miou": np.mean(list(parts.values())), "person_iou": person, "part_iou": parts}


def _resized(masks: Masks, size: tuple[int, int]) -> Masks:
    return crop(masks, Box(0, 0, *masks.shape[1:]), size, cv2.INTER_NEAREST_EXACT)


def _commonest_labels(pictures: Pictures, clips: Sequence[str]) -> Masks:
    votes = np.zeros((len(PARTS), *BASELINE_SIZE), int)
    for index in spread(len(clips), BASELINE_CLIPS):
        stored = pictures.masks[clips[index]]
        for mask in _resized(stored[spread(len(stored), 3)], BASELINE_SIZE):
            votes += mask == np.arange(len(PARTS))[:, None, None]
    return votes.argmax(axis=0).astype(np.uint8)[None]


def _beside(frame: Picture, truth: np.ndarray, said: np.ndarray) -> Picture:
    return np.hstack(
        list(crop(np.stack([frame, PALETTE[truth], PALETTE[said]]), person_box(truth), (160, 160)))
    )
