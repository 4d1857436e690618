"""A dataset as one experiment sees it: the clips that its streams can use."""

import hashlib
import json
import logging
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import UNLABELLED, Clip
from gesture_jax.data.mirroring import parse_mirror
from gesture_jax.data.records import Records
from gesture_jax.data.runners import Runner, run_locally
from gesture_jax.data.subjects import with_subjects
from gesture_jax.data.usable import OTHER_STREAMS, Outcomes, try_first_clips
from gesture_jax.errors import UserError
from gesture_jax.formats.frames import natural
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.runtime import hosts, paths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    builder: type[GestureBuilder]
    clips: Sequence[Clip]  # those with labels
    unlabelled: Sequence[Clip]
    all_classes: Sequence[str]  # of a complete copy
    mirrored: Mapping[str, str] | None  # as `GestureBuilder.MIRRORED`
    skipped: list[dict[str, str]]  # the id and reason of each unusable clip
    incomplete: int  # how many clips are left out for lack of an input
    built: Mapping[str, GestureBuilder]  # by modality
    warnings: Sequence[str] = ()  # that the builder logged while it listed the clips
    empty_background: Collection[str] = ()  # the skipped clips of a background class that show nobody

    @property
    def size(self) -> int:
        return len(self.clips) + len(self.unlabelled)

    @property
    def full_size(self) -> int:
        return max(self.size + len(self.skipped) + self.incomplete, self.builder.CLIP_COUNT or 0)

    @property
    def partial(self) -> bool:
        return self.size + len(self.skipped) < self.full_size

    @property
    def digest(self) -> str:
        """Changes with the clips, their order, their labels, their splits or their stored frames."""
        clips = [(clip.id, clip.label, clip.subject, clip.split) for clip in (*self.clips, *self.unlabelled)]
        frames = {modality: built.digest for modality, built in self.built.items()}
        return hashlib.sha256(json.dumps([clips, frames], sort_keys=True).encode()).hexdigest()[:16]

    @property
    def tracked(self) -> dict[str, float]:
        """By clip, the share of its frames that show the performer, for the producer that sees the most."""
        shares: dict[str, float] = {}
        for clip in (*self.clips, *self.unlabelled):
            entries = [built.entries.get(clip.id) for built in self.built.values()]
            if known := [entry.tracked for entry in entries if entry and entry.tracked is not None]:
                shares[clip.id] = max(known)
        return shares

    def checksum(self, modality: str, clip_id: str) -> str:
        """Of a clip's stored frames, whatever its id and label. Empty if the clip lacks the modality."""
        entry = self.built[modality].entries.get(clip_id)
        return entry.digest[:32] if entry else ""

    def classes(self, clips: Sequence[Clip]) -> list[str]:
        """The classes among `clips`, in the dataset's order, and then any that a protocol has made."""
        present = {clip.label for clip in clips}
        known = [name for name in self.all_classes if name in present]
        return known + sorted(present.difference(known), key=natural)

    def records(self, modality: str) -> Records:
        return Records(self.built[modality], modality)


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    """Holds back the package's warnings, to be shown among the notes. After an error they are logged."""
    logger, held, warnings = logging.getLogger("gesture_jax"), BufferingHandler(2**62), list[str]()
    before = logger.handlers, logger.propagate, logger.level
    logger.handlers, logger.propagate = [held], False
    logger.setLevel(min(logger.getEffectiveLevel(), logging.WARNING))
    try:
        yield warnings
        warnings += [record.getMessage() for record in held.buffer if record.levelno >= logging.WARNING]
        held.buffer = [record for record in held.buffer if record.levelno < logging.WARNING]
    finally:
        logger.handlers, logger.propagate, level = before
        logger.setLevel(level)
        for record in held.buffer:
            logger.handle(record)


class Listing(NamedTuple):
    clips: Sequence[Clip]
    warnings: Sequence[str]


def list_clips(builder: type[GestureBuilder], source: str, subject: str = "") -> Listing:
    """`subject` is a regular expression that finds each clip's subject in its path."""
    with _collecting_warnings() as warnings:
        clips = with_subjects(builder.find_clips(source), subject)
    return Listing(clips, warnings)


def _with_inputs(found: Sequence[Clip], needs: Mapping[str, str], source: str, every: bool) -> list[Clip]:
    """The clips that have the input of `every` modality, or else of any."""
    for modality, kind in needs.items():
        if not any(kind in clip.inputs for clip in found):
            present = ", ".join(sorted({name for clip in found for name in clip.inputs}))
            raise UserError(
                f"The {modality} stream needs {kind} files, but {source} has only {present}. "
                f"Add those files, or {OTHER_STREAMS}."
            )
    clips = [clip for clip in found if (all if every else any)(k in clip.inputs for k in needs.values())]
    if not clips:
        raise UserError(f"No clip in {source} has the inputs of all of {', '.join(needs)}.")
    return clips


def build_dataset(
    builder: type[GestureBuilder],
    source: str,
    folder: Path,
    modalities: Modalities,
    wanted: Collection[str],
    mirror: str = "",
    runner: Runner = run_locally,
    listing: Listing | None = None,
) -> Dataset:
    """Runs each producer whose modalities are `wanted` and not yet in `folder`."""
    found, warnings = listing or list_clips(builder, source)
    hosts.agree("clips or streams", [[(clip.id, sorted(clip.inputs)) for clip in found], list(wanted)])
    classes = builder.CLASSES or sorted({clip.label for clip in found} - {UNLABELLED}, key=natural)
    mirrored, benchmark = parse_mirror(mirror, classes, builder.MIRRORED), builder.is_benchmark()
    producers = {modality: modalities.producer(modality) for modality in wanted}
    needs = {modality: producer.needs for modality, producer in producers.items()}
    candidates = _with_inputs(found, needs, source, every=benchmark)
    if not benchmark and (lost := set(classes) - {clip.label for clip in candidates}):
        names, kinds = ", ".join(map(repr, sorted(lost))), " or ".join(sorted(set(needs.values())))
        raise UserError(f"No clip of {names} has a {kinds} file. Add those files, or {OTHER_STREAMS}.")

    builders = {producer: builder(producer, found, folder) for producer in producers.values()}
    built = {modality: builders[producer] for modality, producer in producers.items()}
    slow = any(producer.needs == "video" and not build.started for producer, build in builders.items())
    alone = hosts.count() == 1 and not paths.url(folder)  # nobody else reads the samples' folders
    samples = (
        try_first_clips(candidates, built, folder, source, runner) if slow and alone and not benchmark else ()
    )
    for build in builders.values():
        build.download_and_prepare(runner)
    for sample in samples:
        shutil.rmtree(sample, ignore_errors=True)

    outcomes = Outcomes(candidates, built, benchmark)
    outcomes.check_share(f"in {source}")
    if not benchmark:
        outcomes.check_streams(f"in {source}")
        outcomes.check_classes()
    skipped = [{"id": clip_id, "reason": reason} for clip_id, reason in outcomes.reasons.items()]
    for entry in skipped:
        log.warning("Skipped %(id)s: %(reason)s", entry)
    usable = [clip for clip in candidates if clip.id not in outcomes.reasons]
    return Dataset(
        builder=builder,
        clips=[clip for clip in usable if clip.label != UNLABELLED],
        unlabelled=[clip for clip in usable if clip.label == UNLABELLED],
        all_classes=classes,
        mirrored=mirrored,
        skipped=skipped,
        incomplete=len(found) - len(candidates),
        built=built,
        warnings=warnings,
        empty_background=outcomes.empty_background,
    )
