"""Runs a trained extractor and BlazePose on the same videos: how far they agree, and each one's CPU time.

python -m benchmarks.extractor_reach EXTRACTOR VIDEO...
"""

import sys
import time
from pathlib import Path

import numpy as np

from gesture_jax import cli
from gesture_jax.errors import ClipError
from gesture_jax.evaluation.metrics import confusion
from gesture_jax.experiment.extractors.joints import found
from gesture_jax.experiment.extractors.parts import overlaps
from gesture_jax.formats.readers import read_clip
from gesture_jax.formats.video import Video
from gesture_jax.modalities.learned.extractor import Learned
from gesture_jax.modalities.learned.stages import torso_lengths
from gesture_jax.modalities.person.blazepose import BlazePose
from gesture_jax.modalities.person.target import Extractor, Target
from gesture_jax.modalities.target_person import EXTRACTION_SIDE
from gesture_jax.transforms.body import PARTS

FRAMES = 48  # from the middle of each video


def timed(extractor: Extractor, video: Video) -> tuple[Target | None, float]:
    """The target, and the milliseconds of CPU time for each frame."""
    start = time.process_time()
    try:
        target = extractor(video)
    except ClipError:
        target = None
    return target, 1000 * (time.process_time() - start) / len(video)


def agreement(ours: Target, theirs: Target) -> str:
    """Over the frames in which BlazePose sees the target."""
    seen = theirs.found
    said, truth = (target.parts[seen, ::2, ::2].ravel().astype(int) for target in (ours, theirs))
    ious = overlaps(confusion(said, truth, len(PARTS)))
    errors = (
        np.linalg.norm(ours.pixels - theirs.pixels, axis=-1)[seen]
        / torso_lengths(theirs.pixels[seen])[:, None]
    )
    pck = found(errors, np.ones((len(errors), 2), bool))["pck_wrists"]
    return (
        f"found in {ours.found[seen].sum()} of {seen.sum()} frames, person IoU {ious['person_iou']:.2f}, "
        f"mean IoU {ious['miou']:.2f}, PCK of both wrists {pck:.0%}"
    )


def main(folder: str, *paths: str) -> None:
    cli.keep_freed_memory()
    cli.keep_compiled_programs()
    extractors: list[Extractor] = [Learned.load(folder), BlazePose()]
    for path in map(Path, paths):
        video = read_clip(path, EXTRACTION_SIDE)
        video = video[max(len(video) - FRAMES, 0) // 2 :][:FRAMES]
        for extractor in extractors:
            timed(extractor, video[:1])  # loads and compiles
        (ours, our_ms), (theirs, their_ms) = (timed(extractor, video) for extractor in extractors)
        verdict = (
            agreement(ours, theirs) if ours and theirs else f"{'BlazePose' if ours else 'ours'} finds nobody"
        )
        print(f"{path.name}: {verdict}; {our_ms:.0f} ms a frame, BlazePose {their_ms:.0f} ms", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
