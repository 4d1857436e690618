"""Each extractor network's inputs and schedule, at the published size and at one for a CPU."""

from collections.abc import Callable
from dataclasses import asdict, replace

from ml_collections import ConfigDict

from gesture_jax.experiment.config import require
from gesture_jax.experiment.extractors.cameras import Cameras
from gesture_jax.experiment.extractors.joints import JointsTask
from gesture_jax.experiment.extractors.lifting import LiftingTask
from gesture_jax.experiment.extractors.parts import PartsTask
from gesture_jax.experiment.extractors.settings import ExtractorSettings
from gesture_jax.experiment.settings import Data
from gesture_jax.modalities.labelled import Labelled
from gesture_jax.modalities.skeleton import Skeleton
from gesture_jax.recipes.catalogue import SIZES
from gesture_jax.training.schedule import Schedule

_ADAM = Schedule(optimizer="adam", decay="cosine", learning_rate=1e-3, batch_size=16, epochs=1, clip_norm=1.0)


def _refinenet(small: bool) -> tuple[PartsTask, Schedule]:
    if small:
        task = PartsTask(
            network="resnet18", pretrained="timm/resnet18.a1_in1k", frozen=True, size=176, patch=(128, 80),
            zoom=0.2,
        )  # fmt: skip
        return task, replace(_ADAM, learning_rate=2e-3, batch_size=8, steps=2000)
    task = PartsTask(
        network="resnext101",
        pretrained="timm/resnext101_32x4d.gluon_in1k",
        size=480,
        patch=(384, 384),
        zoom=0.5,
    )
    return task, replace(_ADAM, learning_rate=1e-4, passes=8, steps=60_000, weight_decay=0.01)


def _hourglass(small: bool) -> tuple[JointsTask, Schedule]:
    if small:
        schedule = replace(_ADAM, learning_rate=6e-3, batch_size=12, steps=1200, weight_decay=0.02)
        return JointsTask(network="hourglass_small", size=96), schedule
    return JointsTask(network="hourglass", size=256), replace(
        _ADAM, passes=4, steps=100_000, weight_decay=0.01
    )


def _pose3d(small: bool) -> tuple[LiftingTask, Schedule]:
    if small:
        cameras = Cameras(degrees=30, distance=0.05, build=0.13)
        task = LiftingTask(
            network="pose3d_small", size=5, smoothness=0.2, power=1, windows=8, cameras=cameras
        )
        return task, replace(_ADAM, learning_rate=0.008, batch_size=12, steps=15_000, weight_decay=0.05)
    task = LiftingTask(
        network="pose3d", size=5, smoothness=5.0, dropout=0.5, cameras=Cameras(degrees=90, distance=0.4)
    )
    return task, replace(_ADAM, learning_rate=3e-4, batch_size=32, steps=100_000)


RECIPES: dict[str, Callable[[bool], tuple[PartsTask | JointsTask | LiftingTask, Schedule]]] = {
    "refinenet": _refinenet,
    "hourglass": _hourglass,
    "pose3d": _pose3d,
}


def make_extractor_config(model: str, size: str, data: Data, skeleton: Skeleton) -> ConfigDict:
    require("model", model, RECIPES)
    require("size", size, SIZES)
    task, schedule = RECIPES[model](size == "small")
    labelled = Labelled(size=320 if size == "small" else 480)
    return ConfigDict(
        asdict(
            ExtractorSettings(data=data, labelled=labelled, skeleton=skeleton, extractor=task, train=schedule)
        )
    )
