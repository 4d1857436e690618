"""Lists the clips of an annotation pickle of pyskl or mmaction2."""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gesture_jax.data.clip import UNLABELLED, Clip
from gesture_jax.data.names import split_named
from gesture_jax.errors import UserError
from gesture_jax.formats.pickles import read_pickle
from gesture_jax.modalities.producer import Source

log = logging.getLogger("gesture_jax.my_videos")

PICKLE = re.compile(r"(.*\.(?:pkl|pickle))(?::([^/\\]*))?", re.IGNORECASE)  # the file, and the chosen split

_PART = re.compile(r"(.*?)(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(.*)", re.IGNORECASE)


def list_annotations(path: Path, choice: str) -> list[Clip]:
    """`choice` names one of several splits, such as xsub for the lists xsub_train and xsub_val."""
    content = read_pickle(path)
    try:
        entries = content if isinstance(content, list) else content["annotations"]
        splits = _splits(path, {} if isinstance(content, list) else content.get("split") or {}, choice)
        names = [str(entry.get("frame_dir") or entry["filename"]) for entry in entries]
        clips = [
            Clip(name, _label(entry.get("label")), {"skeleton": _skeleton(entry)}, split=splits.get(name))
            for name, entry in zip(names, entries, strict=True)
            if name in splits or not splits
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{path} is not an annotation file of pyskl or mmaction2: {cause}. It should hold `annotations`, "
            "each with `frame_dir`, one `label`, and `keypoint` as (people, time, joints, axes)."
        ) from error
    if len(set(names)) < len(names):
        raise UserError(
            f"{path} has several annotations named {Counter(names).most_common(1)[0][0]}. Keep one."
        )
    if len(clips) < len(names):
        log.warning(
            "Left out %d clips of %s that are on none of the split's lists.",
            len(names) - len(clips),
            path.name,
        )
    if absent := splits.keys() - names:
        log.warning(
            "%s has no annotations for %d listed clips, such as %s.", path.name, len(absent), min(absent)
        )
    return clips


def _splits(path: Path, lists: Mapping[str, Any], choice: str) -> dict[str, str]:
    """The split of each listed clip."""
    protocols: dict[str, dict[str | None, Any]] = defaultdict(dict)
    for key, names in lists.items():
        if match := _PART.fullmatch(key):
            protocols[(match[1] + match[3]).strip("_- ")][split_named(match[2])] = names
    if lists and not protocols:
        raise UserError(f"The lists of {path} are {', '.join(lists)}. None is named for train, val or test.")
    if choice not in protocols and (choice or len(protocols) > 1):
        choices = " or ".join(f"{path.name}:{name}".rstrip(":") for name in protocols) or path.name
        raise UserError(f"Choose one of the splits of {path}: end data.source with {choices}.")
    chosen = protocols[choice] if choice in protocols else next(iter(protocols.values()), {})
    splits: dict[str, str] = {}
    for split in ("train", "test", "validation"):  # some files validate on their test clips
        for name in chosen.get(split, ()):
            if splits.setdefault(str(name), split) == "train" != split:
                raise UserError(f"In {path}, {name} is on both the train and the {split} list. Remove one.")
    return splits


def _label(label: Any) -> str:
    return UNLABELLED if label is None or label == -1 else str(np.asarray(label).item())


def _skeleton(entry: Mapping[str, Any]) -> Source:
    """Holds the clip's own arrays, so that no worker has to read the whole file."""
    parts = [np.asarray(entry["keypoint"])]
    if entry.get("keypoint_score") is not None:
        parts.append(np.asarray(entry["keypoint_score"])[..., None])
    if not parts[0].size:
        return Source.unusable("its annotation has no body in any frame")
    values = sum(part.shape[-1] for part in parts)
    if parts[0].ndim != 4 or parts[-1].shape[:-1] != parts[0].shape[:-1] or not 2 <= values <= 4:
        raise ValueError(f"its keypoints have shape {' and '.join(str(part.shape) for part in parts)}")
    digest = hashlib.sha256()
    for part in parts:
        digest.update(f"{part.dtype} {part.shape}".encode() + part.tobytes())
    return Source(partial(np.concatenate, parts, axis=-1, dtype=np.float32), digest.hexdigest())
