"""A clip as the user lists it, in folders or in a CSV file."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gesture_jax.data.clip import Clip
from gesture_jax.errors import UserError
from gesture_jax.formats.readers import READERS
from gesture_jax.formats.video import WHOLE, Span, read_video
from gesture_jax.modalities.producer import Source

HELP = (
    "Give a folder that holds a folder of clips for each class (wave/1.mp4, clap/1.mp4), optionally under "
    "train/, val/ and test/; or a CSV file with the columns path and label."
)
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Listed:
    name: str
    label: str
    files: Mapping[str, Path]  # by input
    subject: str = ""
    split: str | None = None
    span: Span = WHOLE


def _text(name: str) -> str:
    """macOS stores an accent as a character of its own, and a file's name need not be valid text."""
    return unicodedata.normalize(
        "NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )


def folded(name: str) -> str:
    return _text(name).casefold()


def _spellings(names: Iterable[str]) -> list[str]:
    """Each name as it was first spelt, so that Wave and wave are one."""
    first: dict[str, str] = {}
    return [first.setdefault(folded(name), _text(name)) for name in names]


def as_clips(listed: Sequence[Listed]) -> list[Clip]:
    labels = _spellings(entry.label for entry in listed)
    subjects = _spellings(entry.subject for entry in listed)
    clips: dict[str, Clip] = {}
    for entry, label, subject in zip(listed, labels, subjects, strict=True):
        clip_id, span = _text(entry.name), entry.span
        inputs = {name: Source.file(path, READERS[name]) for name, path in entry.files.items()}
        if span != WHOLE:
            clip_id += f"@{span.start:.10g}-{span.end:.10g}".removesuffix("inf")
            inputs["video"] = Source.file(entry.files["video"], read_video, span=span)
        if clip_id in clips:
            raise UserError(f"The same recording is listed twice: {clip_id}. Keep one.")
        clips[clip_id] = Clip(clip_id, label, inputs, subject or None, entry.split)
    return list(clips.values())
