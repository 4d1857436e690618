"""Says what a mirror does to a user's classes, from the clips that a network is about to train on."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from gesture_jax.data.clip import Clip
from gesture_jax.data.dataset import Dataset
from gesture_jax.evaluation.mirror_pairs import find_twins
from gesture_jax.modalities.catalogue import Modalities

MOST_CLIPS = 64  # of each class are looked at


class MirrorFinder:
    def __init__(self, dataset: Dataset, modalities: Modalities) -> None:
        self._dataset, self._modalities = dataset, modalities
        self._outlines, self._records = cache(self._outline), cache(dataset.records)

    def __call__(self, clips: Sequence[Clip]) -> dict[str, str]:
        """Each class that turns into another, or "" where it is unclear into which, and so is not mirrored.

        What any modality shows holds for all. Where they disagree, the clearest decides.
        """
        mirrored: dict[str, str] = {}
        for modality in sorted(self._dataset.built, key=lambda name: -self._modalities.content(name).clarity):
            by_class = defaultdict(list)
            for clip in clips:
                if self._dataset.checksum(modality, clip.id):
                    by_class[clip.label].append(clip.id)
            names = list(by_class)
            looked_at = [
                (label, self._outlines(modality, clip_id))
                for label, ids in enumerate(by_class.values())
                for clip_id in ids[:: 1 + (len(ids) - 1) // MOST_CLIPS]
            ]
            if len(names) > 1:
                labels, outlines = map(np.array, zip(*looked_at, strict=True))
                pairs, unclear = find_twins(outlines[:, 0], outlines[:, 1], labels)
                findings = [{names[a]: names[b], names[b]: names[a]} for a, b in pairs]
                for finding in [*findings, {names[label]: "" for label in unclear}]:
                    if mirrored.keys().isdisjoint(finding):
                        mirrored |= finding
        return mirrored

    def _outline(self, modality: str, clip_id: str) -> np.ndarray:
        content, frames = self._modalities.content(modality), self._records(modality)[clip_id]
        return np.stack([content.outline(frames, mirror) for mirror in (False, True)])
