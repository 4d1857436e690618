"""A clip as the user lists it, in folders or in a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gesture_jax.data.clip import Clip
from gesture_jax.data.names import as_text, spellings
from gesture_jax.errors import UserError
from gesture_jax.formats.readers import READERS, has_clock
from gesture_jax.formats.timing import WHOLE, Span
from gesture_jax.formats.video import read_video
from gesture_jax.modalities.producer import Source

HELP = (
    "Give a folder that holds a folder of clips for each class (wave/1.mp4, clap/1.mp4), optionally under "
    "train/, val/ and test/; or a CSV or Excel table with the columns path and label."
)


@dataclass(frozen=True)
class Listed:
    name: str
    label: str
    files: Mapping[str, Path]  # by input
    subject: str = ""
    split: str | None = None
    span: Span = WHOLE
    fps: float | None = None  # of those files that have no clock

    def source(self, kind: str) -> Source:
        path = self.files[kind]
        if self.span == WHOLE:
            return Source.file(path, READERS[kind])
        if has_clock(kind, path):
            return Source.file(path, read_video if kind == "video" else READERS[kind], span=self.span)
        return Source.file(path, READERS[kind], span=self.span, **{"fps": self.fps} if self.fps else {})


def as_clips(listed: Sequence[Listed]) -> list[Clip]:
    labels = spellings([entry.label for entry in listed], "classes")
    subjects = spellings([entry.subject for entry in listed], "subjects")
    clips: dict[str, Clip] = {}
    for entry, label, subject in zip(listed, labels, subjects, strict=True):
        clip_id, span = as_text(entry.name), entry.span
        if span != WHOLE:
            clip_id += f"@{span.start:.10g}-{span.end:.10g}".removesuffix("inf")
        if other := clips.get(clip_id):
            both = f", as {other.label!r} and as {label!r}" if other.label != label else ""
            raise UserError(f"The same recording is listed twice{both}: {clip_id}. Keep one.")
        inputs = {kind: entry.source(kind) for kind in entry.files}
        clips[clip_id] = Clip(clip_id, label, inputs, subject or None, entry.split)
    return list(clips.values())
