"""Reads each clip's subject from its path, for `data.subject`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from gesture_jax.data.clip import Clip
from gesture_jax.data.names import spellings
from gesture_jax.errors import UserError

_EXAMPLE = r"For wave/ann_3.mp4, write '([a-z]+)_\d+\.mp4'."


def with_subjects(clips: Sequence[Clip], regex: str) -> list[Clip]:
    """The clips with the subjects that `regex` finds: its group, or without one its whole match.

    It is tried on the path within the dataset, and then on the whole path, where its last match counts.
    If it finds the very folders that were taken for classes, the folders inside those are the classes.
    """
    if not regex:
        return list(clips)
    try:
        pattern = re.compile(regex)
    except re.error as error:
        raise UserError(f"data.subject is not a regular expression: {error}. {_EXAMPLE}") from error
    if pattern.groups > 1:
        raise UserError(
            f"data.subject has {pattern.groups} groups. Keep one, and write the others as (?:...)."
        )
    found = [_find(pattern, clip) for clip in clips]
    subjects = spellings([subject for subject, _ in found], "subjects")
    if len(set(subjects) - {""}) == 1:
        raise UserError(f"data.subject finds the one subject {max(subjects)!r} in every path. {_EXAMPLE}")
    labels = [clip.label for clip in clips]
    if all(subject == clip.label and below for clip, (subject, below) in zip(clips, found, strict=True)):
        labels = spellings([below for _, below in found], "classes")
    named = {
        clip.id: replace(clip, subject=subject or None, label=label)
        for clip, subject, label in zip(clips, subjects, labels, strict=True)
    }
    for clip in named.values():
        if clip.subject != (original := named.get(clip.footage, clip)).subject:
            raise UserError(
                f"{original.id} and {clip.id} show the same recording, but data.subject gives them the "
                f"subjects {original.subject} and {clip.subject}. Remove one of them."
            )
    return list(named.values())


def _find(pattern: re.Pattern[str], clip: Clip) -> tuple[str, str]:
    """The clip's subject, and the folder below the one that names it."""
    path = next((source.path.as_posix() for source in clip.inputs.values() if source.path), clip.id)
    match = pattern.search(clip.id) or next(reversed(list(pattern.finditer(path))), None)
    if not (match and match[pattern.groups]):
        if clip.label:
            raise UserError(f"data.subject={pattern.pattern} finds no subject in {path}. {_EXAMPLE}")
        return "", ""
    rest = match.string[match.end(pattern.groups) :].partition("/")[2]
    return match[pattern.groups], next(iter(PurePosixPath(rest).parent.parts), "")
