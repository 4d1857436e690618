"""`recipe=paper`: the papers' networks and schedules, and the same designs sized for a CPU."""

from dataclasses import replace

from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.depth import Depth
from gesture_jax.modalities.flow import Flow
from gesture_jax.modalities.rgb import Rgb
from gesture_jax.modalities.saliency import Saliency
from gesture_jax.modalities.target_person import Person
from gesture_jax.recipes.recipe import NetworkFamily, Recipe
from gesture_jax.training.schedule import Schedule
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.pixels import Pixels
from gesture_jax.transforms.sampling import Snippets, Track, Volume

STREAMS = ("rgb", "flow", "depth", "saliency", "person", "parts", "pose", "skeleton")  # the papers' own

# The papers' choices. Any other modality gets the first family that can read it.
DEFAULT_FAMILY = {
    "rgb": "inception",
    "flow": "inception",
    "depth": "c3d",
    "saliency": "c3d",
    "person": "resnext",
    "parts": "resnext",
}

DEFAULT_SIZE = "full"
VALIDATION_FOLDS = 1

_SMALL = Schedule(
    optimizer="adam", decay="cosine", learning_rate=2e-3, batch_size=16, epochs=30, min_steps=300,
    weight_decay=0.05, clip_norm=5.0, label_smoothing=0.1,
)  # fmt: skip
_SMALL_VOLUME = Volume(frames=16, size=48, scales=(1, 0.93, 0.86), test_scale=0.93, time_jitter=0.15)


def modalities(small: bool) -> Modalities:
    if not small:
        return Modalities(flow=Flow(method="tvl1"), saliency=Saliency(size=128))
    return Modalities(
        rgb=Rgb(size=72, crop_to_motion=True),
        flow=Flow(size=72, crop_to_motion=True),
        saliency=Saliency(size=56, crop_to_motion=True),
        depth=Depth(size=96),
        person=Person(size=64),
    )


def inception(modality: str, content: Pixels, small: bool) -> Recipe:
    """Paper 1's 2SCVN. What it leaves open comes from Temporal Segment Networks, on which it was built."""
    flow = modality == "flow"
    stack = 5 if flow else 1
    if small:
        sampling = Snippets(
            segments=3, test_segments=8, stack=stack, size=64, scales=(1, 0.93, 0.86), test_scale=0.93
        )
        return Recipe(
            modality=modality, network="inception_small", sampling=sampling, train=_SMALL, dropout=0.3
        )
    rate = 0.005 if flow else 0.001
    scales = (1, 0.875, 0.75) if flow else (1, 0.875, 0.75, 0.66)
    return Recipe(
        modality=modality,
        network="inception_v3",
        sampling=Snippets(
            segments=3, test_segments=25, stack=stack, size=224, scales=scales, test_scale=0.875, test_crops=5
        ),
        mirror=True,
        vote="max",
        dropout=0.7 if flow else 0.8,
        pretrained="timm/inception_v3.tv_in1k",
        paper_pretrained="ImageNet",
        fine_tuning_rate=rate,
        from_scratch_rate=0.01,
        train=Schedule(
            optimizer="sgd", decay="step", learning_rate=rate, batch_size=128, passes=16,
            epochs=21.4, min_steps=1000, weight_decay=5e-4, clip_norm=20.0 if flow else 40.0,
        ),
    )  # fmt: skip


def c3d(modality: str, content: Pixels, small: bool) -> Recipe:
    """Paper 1's 3DDSN, which counts depth twice as much as saliency."""
    weight = 0.5 if modality == "saliency" else 1.0
    if small:
        return Recipe(
            modality=modality, network="c3d_small", sampling=_SMALL_VOLUME, weight=weight, dropout=0.3,
            train=replace(_SMALL, epochs=40),
        )  # fmt: skip
    return Recipe(
        modality=modality,
        network="c3d",
        sampling=Volume(frames=32, size=112, scales=(0.875,), test_scale=0.875),
        mirror=True,
        weight=weight,
        dropout=0.5,
        paper_pretrained="Sports-1M",
        fine_tuning_rate=1e-4,
        from_scratch_rate=3e-3,
        train=Schedule(
            optimizer="sgd", decay="step", learning_rate=3e-3, batch_size=30, passes=10, epochs=16.7,
            min_steps=2000, weight_decay=5e-4, clip_norm=40.0,
        ),
    )  # fmt: skip


def resnext(modality: str, content: Pixels, small: bool) -> Recipe:
    """Paper 2's 3D ResNeXt-101."""
    if small:
        schedule = replace(_SMALL, learning_rate=5e-3, min_steps=500)
        return Recipe(
            modality=modality, network="resnext_small", sampling=_SMALL_VOLUME, train=schedule, dropout=0.3
        )
    return Recipe(
        modality=modality,
        network="resnext101",
        sampling=replace(_SMALL_VOLUME, size=112),
        mirror=True,
        dropout=0.0,
        paper_pretrained="UCF101",
        fine_tuning_rate=1e-4,
        from_scratch_rate=1e-3,
        train=Schedule(
            optimizer="adam", decay="plateau", learning_rate=1e-3, batch_size=16, epochs=40, min_steps=2000,
            weight_decay=0.01,
        ),
    )  # fmt: skip


def lstm(modality: str, content: Keypoints, small: bool) -> Recipe:
    """Paper 2's LSTM on joint positions."""
    track = Track(
        frames=32, time_jitter=0.15, degrees=20.0, stretch=0.15, reach=0.35, offset=0.1, centring=0.8
    )
    if small:
        schedule = replace(
            _SMALL, learning_rate=3e-3, batch_size=32, epochs=100, min_steps=600, clip_norm=1.0
        )
        return Recipe(modality=modality, network="lstm_small", sampling=track, train=schedule, dropout=0.3)
    schedule = Schedule(
        optimizer="adam", decay="plateau", learning_rate=1e-3, batch_size=32, epochs=60, min_steps=3000,
        clip_norm=1.0,
    )  # fmt: skip
    return Recipe(modality=modality, network="lstm", sampling=track, train=schedule, dropout=0.3)


FAMILIES = {
    "inception": NetworkFamily(Pixels, inception),
    "c3d": NetworkFamily(Pixels, c3d),
    "resnext": NetworkFamily(Pixels, resnext),
    "lstm": NetworkFamily(Keypoints, lstm),
}
