"""Finds clips that show the same footage: copies of a file, and overlapping parts of a video."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gesture_jax.data.clip import Clip
from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.frames import natural
from gesture_jax.formats.video import Span


def mark_copies(clips: Sequence[Clip], spans: Sequence[Span]) -> list[Clip]:
    """Ties each copy to its original. Refuses those that a split or a subject would separate."""
    paths = [next(source.path for source in clip.inputs.values() if source.path) for clip in clips]
    contents = _contents(paths)
    alike = defaultdict(list)
    for clip, span, path in zip(clips, spans, paths, strict=True):
        if clip.label:  # an unlabelled clip is on neither side of a split
            alike[contents[path]].append((span, clip))
    originals = {}
    for group in alike.values():
        reached = 0.0
        for span, clip in sorted(group, key=lambda item: item[0].start):
            if span.start >= reached:
                original = clip
            else:
                _refuse_apart(original, clip)
                originals[clip.id] = original.id
            reached = max(reached, span.end)
    return [replace(clip, copy_of=originals.get(clip.id)) for clip in clips]


def _refuse_apart(original: Clip, copy: Clip) -> None:
    for what in ("split", "subject"):
        first, second = getattr(original, what), getattr(copy, what)
        if first != second and _readable(copy):
            raise UserError(
                f"{original.id} and {copy.id} show the same recording, but their {what}s are {first} and "
                f"{second}. Testing on a training clip would overstate the accuracy. Remove one of them."
            )


def _readable(clip: Clip) -> bool:
    """Empty and broken files are often alike too. They are skipped, not refused."""
    name, source = next(iter(clip.inputs.items()))
    try:
        source.read(16) if name == "video" else source.read()
    except ClipError:
        return False
    return True


def _contents(paths: Iterable[Path]) -> dict[Path, Hashable]:
    """Values that are equal for equal files or folders. Only those of equal size are read."""
    sizes = {path: _size(path) for path in paths}
    counts = Counter(sizes.values())
    return {path: _checksum(path) if size and counts[size] > 1 else path for path, size in sizes.items()}


def _files(path: Path) -> list[Path]:
    return sorted(path.glob("[!.]*"), key=lambda file: natural(file.name)) if path.is_dir() else [path]


def _size(path: Path) -> int:
    try:
        return sum(file.stat().st_size for file in _files(path))
    except OSError:
        return 0  # the reader will say why


def _checksum(path: Path) -> Hashable:
    digests = []
    try:
        for file in _files(path):
            with file.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").digest())
    except OSError:
        return path
    return tuple(digests)
