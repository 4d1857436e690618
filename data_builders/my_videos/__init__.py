"""The user's own recordings: a folder for each class, a table, or an annotation pickle."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from data_builders.my_videos.annotations import PICKLE, list_annotations
from data_builders.my_videos.copies import mark_copies
from data_builders.my_videos.folders import list_folders
from data_builders.my_videos.listing import HELP, as_clips
from data_builders.my_videos.sheet import list_sheet
from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.files import source_folder
from gesture_jax.data.protocols import Fold, cross_validation, fold_per_subject, given_splits, holdout
from gesture_jax.errors import UserError

SMALL_SET = 100  # clips; a fifth of so few would be too few to test on


def auto(clips: Sequence[Clip]) -> list[Fold]:
    if any(clip.split in ("validation", "test") for clip in clips):
        return given_splits(clips)
    return cross_validation(clips) if len(clips) <= SMALL_SET else holdout(clips)


class MyVideos(GestureBuilder):
    """Your own recordings."""

    PROTOCOLS: ClassVar = {
        "auto": auto,
        "holdout": holdout,
        "cross_validation": cross_validation,
        "leave_one_subject_out": fold_per_subject,
    }

    @classmethod
    def find_clips(cls, source: str) -> list[Clip]:
        path = Path(source).expanduser().absolute()
        if match := PICKLE.fullmatch(str(path)):
            clips = list_annotations(Path(match[1]), match[2] or "")
        else:
            listed = list_sheet(path) if path.is_file() else list_folders(source_folder(source, HELP))
            clips = mark_copies(as_clips(listed), [entry.span for entry in listed])
        if len(labels := {clip.label for clip in clips if clip.label}) < 2:
            found = f"only clips of {labels.pop()!r}" if labels else "no labelled clips"
            raise UserError(f"{source} has {found}, and two classes are needed. {HELP}")
        return clips
