"""Pose_3D's examples and scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Literal

import flax.linen as nn
import numpy as np

from gesture_jax.data.dataset import Dataset
from gesture_jax.experiment.extractors.cameras import FOCAL_PX, Cameras, as_h36m, project
from gesture_jax.experiment.extractors.task import Assessment, Draw, Example, ExtractorTask, shown, spread
from gesture_jax.modalities.learned.networks import Trained
from gesture_jax.modalities.learned.stages import Points, lift, lifter_input, placement, windows_around
from gesture_jax.runtime.limits import Amount, Count, Positive, Share
from gesture_jax.training.extractor_losses import Lifting
from gesture_jax.training.loop import Variables
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.joints import Joints, fill_gaps
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.modality import Picture

TEST_NOISE_PX = 5
BASELINE_CLIPS = 1000
KEPT_CLIPS = 2000  # in memory
PENALTIES = 10.0 ** np.arange(-5, 1)  # that ridge regression chooses from, per example

Lifter = Callable[[Points], Joints]


@dataclass(frozen=True, kw_only=True)
class LiftingTask(ExtractorTask):
    modalities = ("skeleton",)

    model: Literal["pose3d"] = "pose3d"
    smoothness: Amount  # the weight of the penalty on movement between frames
    power: Positive = 2.0  # of each joint's error in the loss
    dropout: Share = 0.0
    windows: Count = 4  # drawn from each clip of a batch
    cameras: Cameras

    def module(self, dtype: str) -> nn.Module:
        return self.design.module(dtype, dropout=self.dropout)

    def trained(self, variables: Variables, dataset: Dataset, train: Sequence[str]) -> Trained:
        placements = [placement(project(joints)) for joints in _some(dataset, train)]
        height, size = np.median([(centre[1], size) for centre, size in placements], axis=0).tolist()
        return Trained(replace(self.design, height=height, spread=size), variables)

    @property
    def objective(self) -> Lifting:
        return Lifting(self.smoothness, self.power)

    def examples(self, dataset: Dataset) -> Draw:
        read = _reader(dataset)

        def draw(clip: str, rng: np.random.Generator) -> Example:
            joints = read(clip)
            frames = windows_around(rng.integers(len(joints), size=self.windows), self.size, len(joints))
            windows = self.cameras.vary(joints[frames], rng)
            points = self.cameras.observe(windows, rng)
            return {"input": lifter_input(points), "pose": _from_pelvis(windows).astype(np.float32)}

        return draw

    def score(
        self, network: Trained, dataset: Dataset, train: Sequence[str], test: Sequence[str]
    ) -> Assessment:
        read, fitted = _reader(dataset), _some(dataset, train)
        clips, lifter = list(map(read, test)), partial(lift, network)
        mean = _from_pelvis(np.concatenate(fitted)).mean(axis=0)
        baseline = {"method": "the mean training pose"} | errors(
            lambda x: np.tile(mean, (len(x), 1, 1)), clips
        )
        ridge = errors(fit_ridge(fitted, self.size), clips)["mpjpe_mm"]  # it is fitted without noise
        figures = errors(lifter, clips) | {"ridge": {"mpjpe_mm": ridge}}
        return Assessment(
            figures, baseline, {clip: _beside(read(clip), lifter) for clip in sorted(shown(test))}
        )


def _reader(dataset: Dataset) -> Callable[[str], Joints]:
    records, content = dataset.records("skeleton"), dataset.built["skeleton"].producer.modalities["skeleton"]
    assert isinstance(content, Keypoints)
    layout = content.layout

    @lru_cache(maxsize=KEPT_CLIPS)
    def read(clip: str) -> Joints:
        first_person = content.read(records[clip])[:, : len(layout.joints), :3]
        return as_h36m(fill_gaps(first_person), layout)

    return read


def _some(dataset: Dataset, clips: Sequence[str]) -> list[Joints]:
    read = _reader(dataset)
    return [read(clips[index]) for index in spread(len(clips), BASELINE_CLIPS)]


def _from_pelvis(joints: np.ndarray) -> np.ndarray:
    return joints - joints[..., :1, :]


def errors(lifter: Lifter, clips: Sequence[Joints]) -> dict[str, Any]:
    """Means over the joints but the pelvis, from the sensor's own viewpoint, without and with noise.

    Jitter is how far the noisy estimate moves from one frame to the next. A frozen pose has none, so the
    error of that movement stands beside it.
    """
    rng, rows = np.random.default_rng(0), []
    for joints in clips:
        points, truth = project(joints), _from_pelvis(joints)
        noisy = lifter(points + rng.normal(0, TEST_NOISE_PX / FOCAL_PX, points.shape))
        rows.append([lifter(points) - truth, noisy - truth, *np.diff([noisy, noisy - truth], axis=1)])
    names = ("mpjpe_mm", "noisy_mpjpe_mm", "jitter_mm", "movement_error_mm")
    lengths = [np.linalg.norm(np.concatenate(column)[:, 1:], axis=-1) for column in zip(*rows, strict=True)]
    return {name: 1000 * float(x.mean()) if x.size else None for name, x in zip(names, lengths, strict=True)}


def fit_ridge(clips: Sequence[Joints], size: int) -> Lifter:
    """Ridge regression from the same windows. The last quarter of the clips chooses its penalty."""

    def inputs(points: Points) -> np.ndarray:
        windows = windows_around(np.arange(len(points)), size, len(points))
        return lifter_input(points)[windows].reshape(len(points), -1).astype(float)

    x = np.concatenate([inputs(project(joints)) for joints in clips])
    y = _from_pelvis(np.concatenate(clips)).reshape(len(x), -1)
    centre, scale, mean = x.mean(axis=0), x.std(axis=0) + 1e-9, y.mean(axis=0)
    x, y, cut = (x - centre) / scale, y - mean, max(3 * len(x) // 4, 1)

    def solve(x: np.ndarray, y: np.ndarray, penalty: float) -> np.ndarray:
        return np.linalg.solve(x.T @ x + penalty * len(x) * np.eye(x.shape[1]), x.T @ y)

    best = min(PENALTIES, key=lambda p: np.abs(x[cut:] @ solve(x[:cut], y[:cut], p) - y[cut:]).sum())
    weights = solve(x, y, best)
    return lambda points: ((inputs(points) - centre) / scale @ weights + mean).reshape(len(points), -1, 3)


def _beside(joints: Joints, lifter: Lifter) -> Picture:
    """The middle frame from the side, where all that the lifter adds shows."""
    poses = np.stack([_from_pelvis(joints), lifter(project(joints))])[:, len(joints) // 2]
    return np.hstack(list(Keypoints(LAYOUTS["h36m"]).draw(poses[..., ::-1], 160)))
