"""Your own body-part masks and joints, from which paper 2's extractors learn."""

from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.files import source_folder
from gesture_jax.data.protocols import given_splits
from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.images import read_grey_images, read_images
from gesture_jax.formats.readers import read_clip, read_skeleton
from gesture_jax.formats.video import VIDEO_SUFFIXES
from gesture_jax.modalities.person.target import Target
from gesture_jax.modalities.producer import Source
from gesture_jax.transforms.body import PARTS

_HELP = (
    "Give each clip a folder in train/ or test/ that holds a video or frames/, with masks/ and joints.npy, "
    "or skeleton.npy, or all of them. See docs/extractors.md."
)


def _read_target(masks: Path, joints: Path) -> Target:
    parts = read_grey_images(masks)
    if parts.max() >= len(PARTS):
        raise ClipError(f"its masks reach {parts.max()}; store labels 0 to {len(PARTS) - 1} as grey levels")
    shape = (len(parts), 17, 2)
    pixels = read_skeleton(joints) if joints.exists() else np.full(shape, np.nan)
    if pixels.shape != shape:
        raise ClipError(f"its joints.npy has shape {pixels.shape}, and its masks call for {shape}")
    pose = np.zeros((len(parts), 17, 3), np.float32)  # Pose_3D learns from skeleton.npy
    return Target(parts.astype(np.uint8), pose, pixels.astype(np.float32), np.ones(len(parts), bool))


def _inputs(folder: Path) -> dict[str, Source]:
    masks, joints, skeleton, frames = (
        folder / name for name in ("masks", "joints.npy", "skeleton.npy", "frames")
    )
    inputs = {"skeleton": Source.file(skeleton, read_skeleton)} if skeleton.exists() else {}
    videos = (
        [frames]
        if frames.is_dir()
        else [p for p in folder.glob("[!.]*") if p.suffix.lower() in VIDEO_SUFFIXES]
    )
    if len(videos) > 1 or bool(videos) != masks.is_dir():
        return inputs | {"video": Source.unusable("it needs masks/, and one video or frames/")}
    if videos:
        # A dataset's identity follows the video alone, so that stands for the labels too.
        labels = " ".join(Source.file(path, read_clip).fingerprint() for path in (masks, joints))
        read = read_images if frames.is_dir() else read_clip  # one picture is enough to learn from
        inputs["video"] = Source(partial(read, videos[0]), labels, videos[0])
        inputs["target"] = Source(partial(_read_target, masks, joints), labels)
    return inputs


class MyLabels(GestureBuilder):
    """The user's own frames with their masks and joints."""

    PROTOCOLS: ClassVar = {"given": given_splits}

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        root = source_folder(source, _HELP)
        clips = [
            Clip(f"{split}/{folder.name}", "person", _inputs(folder), split=split)
            for split in ("train", "validation", "test")
            for folder in sorted((root / split).glob("[!.]*/"))
        ]
        if not any(clip.inputs for clip in clips):
            raise UserError(f"{source} holds no labelled clips. {_HELP}")
        return clips
