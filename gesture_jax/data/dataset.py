"""A dataset as one experiment sees it: the clips that have every chosen modality."""

import hashlib
import json
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import UNLABELLED, Clip
from gesture_jax.data.mirroring import parse_mirror
from gesture_jax.data.pool import refuse_in_new_worker
from gesture_jax.data.records import Records
from gesture_jax.data.runners import Runner, run_locally
from gesture_jax.errors import UserError
from gesture_jax.formats.frames import natural
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.runtime import hosts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    builder: type[GestureBuilder]
    clips: Sequence[Clip]  # those with labels
    unlabelled: Sequence[Clip]
    all_classes: Sequence[str]  # of a complete copy
    mirrored: Mapping[str, str] | None  # as `GestureBuilder.MIRRORED`
    skipped: list[dict[str, str]]  # the id and reason of each unreadable clip
    incomplete: int  # how many clips lack a chosen modality's input
    built: Mapping[str, GestureBuilder]  # by modality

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
        """Changes with the clips, their labels, their splits or their stored frames."""
        clips = [(clip.id, clip.label, clip.subject, clip.split) for clip in (*self.clips, *self.unlabelled)]
        frames = {modality: built.digest for modality, built in self.built.items()}
        return hashlib.sha256(json.dumps([clips, frames], sort_keys=True).encode()).hexdigest()[:16]

    def classes(self, clips: Sequence[Clip]) -> list[str]:
        """The classes among `clips`, in the dataset's order."""
        present = {clip.label for clip in clips}
        return [name for name in self.all_classes if name in present]

    def records(self, modality: str) -> Records:
        return Records(self.built[modality], modality)


def build_dataset(
    builder: type[GestureBuilder],
    source: str,
    folder: Path,
    modalities: Modalities,
    wanted: Collection[str],
    mirror: str = "",
    runner: Runner = run_locally,
) -> Dataset:
    """Runs each producer whose modalities are `wanted` and not yet in `folder`."""
    refuse_in_new_worker()
    found = builder.find_clips(source)
    hosts.agree("clips or streams", [[(clip.id, sorted(clip.inputs)) for clip in found], list(wanted)])
    classes = builder.CLASSES or sorted({clip.label for clip in found} - {UNLABELLED}, key=natural)
    mirrored = parse_mirror(mirror, classes, builder.MIRRORED)
    producers = {modality: modalities.producer(modality) for modality in wanted}
    for modality, producer in producers.items():
        if not any(producer.needs in clip.inputs for clip in found):
            present = ", ".join(sorted({name for clip in found for name in clip.inputs}))
            raise UserError(
                f"The {modality} stream needs {producer.needs} files, but {source} has only {present}. "
                "Add those files, or choose other streams with `--config NAME:streams=A+B`."
            )
    complete = [clip for clip in found if all(p.needs in clip.inputs for p in producers.values())]
    if not complete:
        raise UserError(f"No clip in {source} has the inputs of all of {', '.join(wanted)}.")

    builders = {producer: builder(producer, found, folder) for producer in producers.values()}
    reasons: dict[str, str] = {}
    for instance in builders.values():
        instance.download_and_prepare(runner)
        reasons = instance.skipped | reasons
    skipped = [{"id": clip.id, "reason": reasons[clip.id]} for clip in complete if clip.id in reasons]
    absent = sum(
        any(source.absent for source in clip.inputs.values()) for clip in complete if clip.id in reasons
    )
    if len(skipped) == len(complete) or 2 * (len(skipped) - absent) > len(complete) - absent:
        raise UserError(
            f"{len(skipped)} of the {len(complete)} clips in {source} cannot be used. "
            f"The first is {skipped[0]['id']}: {skipped[0]['reason']}"
        )
    for entry in skipped:
        log.warning("Skipped %(id)s: %(reason)s", entry)
    usable = [clip for clip in complete if clip.id not in reasons]
    clips = [clip for clip in usable if clip.label != UNLABELLED]
    unlabelled = [clip for clip in usable if clip.label == UNLABELLED]
    built = {modality: builders[producer] for modality, producer in producers.items()}
    return Dataset(builder, clips, unlabelled, classes, mirrored, skipped, len(found) - len(complete), built)
