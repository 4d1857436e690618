"""`recipe=best`: the designs that won in cross-validation over training subjects."""

from dataclasses import replace

from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.flow import Flow
from gesture_jax.modalities.rgb import Rgb
from gesture_jax.modalities.saliency import Saliency
from gesture_jax.recipes import paper
from gesture_jax.recipes.recipe import Recipe
from gesture_jax.recipes.stream import JOINT_MODALITIES
from gesture_jax.training.schedule import Schedule
from gesture_jax.transforms.sampling import Cloud, Track

DEFAULT_FAMILY = {name: "tcn" if name in JOINT_MODALITIES else "pointnet" for name in paper.DEFAULT_FAMILY}

# Each half of the training subjects is scored by a network of the other: the two cost as much as the last.
VALIDATION_FOLDS = 2

_SCHEDULE = Schedule(
    optimizer="adam", decay="cosine", learning_rate=5e-3, batch_size=32, epochs=80, min_steps=700,
    weight_decay=0.4, clip_norm=5.0, label_smoothing=0.1,
)  # fmt: skip
_CONTRAST = {"depth": 9, "flow": 3}  # 70 mm, and half a pixel


def modalities(small: bool) -> Modalities:
    if small:
        return paper.modalities(small)
    return Modalities(
        rgb=Rgb(size=128, crop_to_motion=True),
        flow=Flow(size=128, crop_to_motion=True),
        saliency=Saliency(size=128, crop_to_motion=True),
    )


def _sized(schedule: Schedule, small: bool) -> Schedule:
    """A larger network trains on a larger dataset for more steps, over which decay adds up."""
    return schedule if small else replace(schedule, learning_rate=3e-3, weight_decay=0.1, min_steps=1500)


def pointnet(modality: str, small: bool) -> Recipe:
    cloud = Cloud(
        frames=32,
        size=64 if small else 128,
        points=32 if small else 128,
        contrast=_CONTRAST.get(modality, 15),
        values=modality != "person",
        test_views=8,
        time_jitter=0.15,
        stretch=0.15,
        reach=0.3,
    )
    schedule = replace(_SCHEDULE, batch_size=16, epochs=110, min_steps=600, weight_decay=0.6)
    network = "pointnet_small" if small else "pointnet"
    return Recipe(
        modality=modality, network=network, sampling=cloud, dropout=0.3, train=_sized(schedule, small)
    )


def tcn(modality: str, small: bool) -> Recipe:
    track = Track(
        frames=32 if small else 64,
        time_jitter=0.15,
        degrees=20.0,
        stretch=0.15,
        reach=0.45,
        offset=0.28,
        centring=0.6,
    )
    network = "tcn_small" if small else "tcn"
    return Recipe(
        modality=modality, network=network, sampling=track, dropout=0.3, train=_sized(_SCHEDULE, small)
    )


FAMILIES = {"pointnet": pointnet, "tcn": tcn} | paper.FAMILIES
