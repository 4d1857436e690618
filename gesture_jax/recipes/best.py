"""`recipe=best`: the designs that won in cross-validation over training subjects."""

from dataclasses import replace

from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.flow import Flow
from gesture_jax.modalities.rgb import Rgb
from gesture_jax.modalities.saliency import Saliency
from gesture_jax.recipes import paper
from gesture_jax.recipes.recipe import NetworkFamily, Recipe
from gesture_jax.training.schedule import Schedule
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.modality import Features
from gesture_jax.transforms.pixels import Pixels
from gesture_jax.transforms.sampling import Cloud, Motion, Track, Vectors

DEFAULT_FAMILY: dict[str, str] = {}  # each modality gets the first family that can read it

DEFAULT_SIZE = "auto"

# Each half of the training subjects is scored by a network of the other: the two cost as much as the last.
VALIDATION_FOLDS = 2

_SCHEDULE = Schedule(
    optimizer="adam", decay="cosine", learning_rate=5e-3, batch_size=32, epochs=80, min_steps=700,
    weight_decay=0.4, clip_norm=5.0, label_smoothing=0.1,
)  # fmt: skip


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


def pointnet(modality: str, content: Pixels, small: bool) -> Recipe:
    cloud = Cloud(
        frames=32,
        size=64 if small else 128,
        points=32 if small else 128,
        contrast=content.contrast,
        values=not content.shows_identity,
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


def tcn(modality: str, content: Keypoints, small: bool) -> Recipe:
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


def geometric(modality: str, content: Keypoints, small: bool) -> Recipe:
    motion = Motion(
        frames=32, time_jitter=0.15, degrees=20.0, stretch=0.15, reach=0.35, offset=0.15, shift=0.1, limb=0.1,
        jitter=0.03, test_views=4,
    )  # fmt: skip
    schedule = replace(_SCHEDULE, epochs=40, min_steps=800, min_steps_at=100)
    network = "geometric_small" if small else "geometric"
    return Recipe(
        modality=modality, network=network, sampling=motion, mirror=True, dropout=0.3, train=schedule
    )


def stgcn(modality: str, content: Keypoints, small: bool) -> Recipe:
    return replace(geometric(modality, content, small), network="stgcn_small" if small else "stgcn")


def vectors(modality: str, content: Features, small: bool) -> Recipe:
    sampling = Vectors(frames=32, time_jitter=0.15, offset=0.1)
    return Recipe(modality=modality, network="tcn_small", sampling=sampling, dropout=0.3, train=_SCHEDULE)


FAMILIES = {
    "pointnet": NetworkFamily(Pixels, pointnet),
    "geometric": NetworkFamily(Keypoints, geometric),
    "stgcn": NetworkFamily(Keypoints, stgcn),
    "tcn": NetworkFamily(Keypoints, tcn),
    "vectors": NetworkFamily(Features, vectors),
} | paper.FAMILIES
