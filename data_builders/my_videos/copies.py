"""Finds clips that show the same footage: copies of a file, remuxed videos, and overlapping spans."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from gesture_jax.data.clip import Clip
from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.container import open_film
from gesture_jax.formats.frames import natural
from gesture_jax.formats.readers import has_clock
from gesture_jax.formats.timing import WHOLE, Span

log = logging.getLogger("gesture_jax.my_videos")

Test = Callable[[Path], Hashable]  # gives equal values for copies


def mark_copies(clips: Sequence[Clip], spans: Sequence[Span]) -> list[Clip]:
    """Ties each copy to its original. Refuses those that a split or a subject would separate."""
    files = [next((kind, s.path) for kind, s in clip.inputs.items() if s.path) for clip in clips]
    videos = {path for kind, path in files if has_clock(kind, path)}
    contents = _contents(videos, _VIDEO_TESTS) | _contents({p for _, p in files} - videos, (_size, _checksum))
    alike = defaultdict(list)
    for clip, span, (_, path) in zip(clips, spans, files, strict=True):
        if clip.label:  # an unlabelled clip is on neither side of a split
            alike[contents.get(path, path)].append((span, clip))
    originals = {}
    for group in alike.values():
        (reach, longest), *rest = sorted(group, key=lambda item: (item[0].start, item[1].id))
        original = longest
        for span, clip in rest:
            if span.start >= reach.end:
                original = clip
            else:
                _refuse_apart(longest, clip)
                originals[clip.id] = original.id
                if clip.label != longest.label and _mostly_overlap(reach, span):
                    _name_both(longest, clip)
            if span.end > reach.end:
                reach, longest = span, clip
    return [replace(clip, copy_of=originals.get(clip.id)) for clip in clips]


def _mostly_overlap(first: Span, second: Span) -> bool:
    shared = min(first.end, second.end) - second.start
    return 2 * shared >= min(first.end - first.start, second.end - second.start)


def _name_both(first: Clip, second: Clip) -> None:
    if _readable(second):
        log.warning(
            "%s and %s show the same recording, but are labelled %r and %r. Remove the wrong one.",
            first.id, second.id, first.label, second.label,
        )  # fmt: skip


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


def _contents(paths: Iterable[Path], tests: Sequence[Test]) -> dict[Path, Path]:
    """For each file that has copies, one of them. A test runs only on those that are alike so far."""
    groups = [list(paths)]
    for test in tests:
        parts = defaultdict(list)
        for number, group in enumerate(groups):
            for path in group:
                try:
                    parts[number, test(path)].append(path)
                except ClipError, OSError:
                    continue  # the reader will say why
        groups = [part for part in parts.values() if len(part) > 1]
    return {path: group[0] for group in groups for path in group}


def _packet_endings(path: Path, count: int | None) -> Hashable:
    """Containers wrap a compressed frame differently at its start, and leave its end alone."""
    with open_film(path, skip_frame="all", fpsprobesize="0") as film:  # these make opening quicker
        own = (packet for packet in film.packets() if packet.stream is film.stream and packet.size)
        return b"".join(bytes(packet).rstrip(b"\0")[-4:] for packet in islice(own, count))


def _pictures(path: Path, count: int) -> Hashable:
    digest = hashlib.sha256()
    with open_film(path) as film:
        for frame in islice(film.frames(WHOLE, count), count):
            digest.update(frame.to_ndarray(format="gray").tobytes())
    return digest.digest()


_VIDEO_TESTS = (
    partial(_packet_endings, count=8),
    partial(_pictures, count=1),
    partial(_packet_endings, count=None),
    partial(_pictures, count=200),
)


def _files(path: Path) -> list[Path]:
    return sorted(path.glob("[!.]*"), key=lambda file: natural(file.name)) if path.is_dir() else [path]


def _size(path: Path) -> Hashable:
    return sum(file.stat().st_size for file in _files(path)) or path


def _checksum(path: Path) -> Hashable:
    digests = []
    for file in _files(path):
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").digest())
    return tuple(digests)
