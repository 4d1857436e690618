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
from gesture_jax.transforms.sampling import Track, Volume

DEFAULT_FAMILY = {name: "tcn" if name in JOINT_MODALITIES else "keypoints" for name in paper.DEFAULT_FAMILY}

# Each half of the training subjects is scored by a network of the other: the two cost as much as the last.
VALIDATION_FOLDS = 2

_SCHEDULE = Schedule(
    optimizer="adam", decay="cosine", learning_rate=5e-3, batch_size=32, epochs=60, min_steps=250,
    weight_decay=0.1, clip_norm=5.0, label_smoothing=0.1,
)  # fmt: skip


def modalities(small: bool) -> Modalities:
    if small:
        return paper.modalities(small)
    return Modalities(
        rgb=Rgb(size=128, crop_to_motion=True),
        flow=Flow(size=128, crop_to_motion=True),
        saliency=Saliency(size=128, crop_to_motion=True),
    )


def keypoints(modality: str, small: bool) -> Recipe:
    frames, size = (16, 48) if small else (32, 112)
    return Recipe(
        modality=modality,
        network="keypoints_small" if small else "keypoints",
        sampling=Volume(
            frames=frames,
            size=size,
            scales=(1,),
            test_scale=1,
            time_jitter=0.15,
            distortion=0.15,
            shading=0.2,
        ),
        dropout=0.3,
        train=_SCHEDULE if small else replace(_SCHEDULE, learning_rate=3e-3, min_steps=1000, passes=2),
    )


def tcn(modality: str, small: bool) -> Recipe:
    track = Track(
        frames=32 if small else 64,
        time_jitter=0.15,
        degrees=20.0,
        stretch=0.15,
        reach=0.3,
        offset=0.05,
        bones=True,
    )
    return Recipe(
        modality=modality,
        network="tcn_small" if small else "tcn",
        sampling=track,
        dropout=0.3,
        train=_SCHEDULE if small else replace(_SCHEDULE, learning_rate=3e-3, min_steps=1000),
    )


FAMILIES = {"keypoints": keypoints, "tcn": tcn} | paper.FAMILIES
