"""Which clips a run can use, and when too few are left to go on."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import UNLABELLED, Clip
from gesture_jax.data.runners import Runner
from gesture_jax.errors import UserError, shows_nobody

BACKGROUND = "background"  # a class whose clips may show nobody
FIRST_CLIPS = 16  # are tried before a long build

OTHER_STREAMS = "choose other streams with `--config NAME:streams=A+B`"


def counted(reasons: Collection[str], most: int = 3) -> str:
    """The commonest reasons, in one line."""
    counts = Counter(reasons).most_common()
    listed = [reason if count == 1 else f"{reason} ({count} clips)" for reason, count in counts[:most]]
    return "; ".join(listed + ["and others"] * (len(counts) > most))


@dataclass(frozen=True)
class Outcomes:
    """What the producers made of `clips`.

    A benchmark's clip needs every modality, so that its streams are compared on the same clips.
    A user's own clip needs only one.
    """

    clips: Sequence[Clip]
    built: Mapping[str, GestureBuilder]  # by modality
    benchmark: bool

    @cached_property
    def reasons(self) -> dict[str, str]:
        """Why each unusable clip is so, by its id."""
        reasons = {}
        for clip in self.clips:
            own = [
                build.entries[clip.id].skipped for build in self.built.values() if clip.id in build.entries
            ]
            if any(own) if self.benchmark else all(own):
                reasons[clip.id] = "; ".join(dict.fromkeys(filter(None, own)))
        return reasons

    @cached_property
    def empty_background(self) -> set[str]:
        """The clips that say "nothing here" by showing nobody. Prediction answers those without a network."""
        background = (clip.id for clip in self.clips if clip.label.casefold() == BACKGROUND)
        return {clip_id for clip_id in background if shows_nobody(self.reasons.get(clip_id, ""))}

    @cached_property
    def expected(self) -> list[Clip]:
        """The clips that ought to be usable. A benchmark's lists name files that a partial copy lacks."""

        def excused(clip: Clip) -> bool:
            if self.benchmark:
                return clip.id in self.reasons and any(source.absent for source in clip.inputs.values())
            return clip.id in self.empty_background

        return [clip for clip in self.clips if not excused(clip)]

    @property
    def excess(self) -> float:
        """By how many the unusable clips are more than half."""
        return sum(clip.id in self.reasons for clip in self.expected) - len(self.expected) / 2

    def check_share(self, where: str, margin: float = 0) -> None:
        """Refuses if most clips are unusable, or if a stream can use none. `where` follows "the 9 clips"."""
        if self.excess > margin or not self.expected:
            clips = self.expected or self.clips
            failed = [clip.id for clip in clips if clip.id in self.reasons]
            reason = self.reasons[failed[0]]
            advice = f". If the clips are right, {OTHER_STREAMS}." if shows_nobody(reason) else ""
            raise UserError(
                f"{len(failed)} of the {len(clips)} clips {where} cannot be used. "
                f"The first is {failed[0]}: {reason}{advice}"
            )

    def check_streams(self, where: str, least: int = 1) -> None:
        """Refuses a modality that none of at least `least` clips gives."""
        for modality, build in self.built.items():
            own = [build.entries[clip.id].skipped for clip in self.expected if clip.id in build.entries]
            if len(own) >= least and all(own):
                raise UserError(
                    f"The {modality} stream can use none of the {len(own)} clips {where}: {counted(own)}. "
                    f"Mend the clips, or {OTHER_STREAMS}."
                )

    def check_classes(self) -> None:
        """Refuses a class that would be missing from the model because none of its clips is usable."""
        by_class = defaultdict(list)
        for clip in self.expected:
            if clip.label != UNLABELLED:
                by_class[clip.label].append(clip)
        lost = []
        for label, clips in by_class.items():
            training = [clip for clip in clips if clip.split == "train"]
            if all(clip.id in self.reasons for clip in training or clips):
                causes = counted([self.reasons[clip.id] for clip in training or clips])
                lost.append(
                    f"The class {label!r} has no usable {'training ' * bool(training)}clip: {causes}."
                )
        if lost:
            raise UserError(" ".join([*lost, f"Mend or remove those clips, or {OTHER_STREAMS}."]))


def try_first_clips(
    clips: Sequence[Clip], built: Mapping[str, GestureBuilder], folder: Path, source: str, runner: Runner
) -> set[Path]:
    """Builds a random sample, so that streams that cannot work fail early. It grows while in doubt.

    Gives the samples' folders, from which the whole build copies its records.
    """
    order, size, folders = np.random.default_rng(0).permutation(len(clips)), FIRST_CLIPS, set[Path]()
    while 2 * size <= len(clips):
        sample = [clips[index] for index in sorted(order[:size])]
        builds = {
            whole.producer: type(whole)(whole.producer, sample, folder)
            for whole in built.values()
            if any(whole.producer.needs in clip.inputs for clip in sample)
        }
        for build in builds.values():
            build.download_and_prepare(runner)
            folders.add(Path(build.data_dir).parent)
        by_modality = {name: builds[b.producer] for name, b in built.items() if b.producer in builds}
        outcomes, where = Outcomes(sample, by_modality, benchmark=False), f"tried first from {source}"
        if outcomes.expected:
            outcomes.check_share(where, margin=math.sqrt(len(outcomes.expected)))  # two standard deviations
        outcomes.check_streams(where, least=FIRST_CLIPS * 3 // 4)
        if outcomes.excess <= 0:
            break
        size *= 2
    return folders - {Path(whole.data_dir).parent for whole in built.values()}
