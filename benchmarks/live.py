"""Measures live recognition on UTD-MHAD's RGB clips, joined into one video with pauses.

    python -m gesture_jax.main --config utd_mhad:streams=pose,size=small --workdir W --config.data.source=RAW
    python -m benchmarks.live --model W --source RAW [--others VIDEO...]

A gesture is found if an event with its label has its middle inside the clip. Every other event is false.
Clips of a class that the model lacks, and the other videos, should give no events.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import cv2
import numpy as np

from data_builders.utd_mhad import UtdMhad
from gesture_jax import Recognizer, cli
from gesture_jax.data.clip import Clip
from gesture_jax.inference.live.spotting import Event

RATE = 15  # frames a second, as in the dataset's files
PAUSES = (1.0, 2.0)  # seconds
NOISE = 3  # grey levels, so that a pause is not one frozen picture


def join(clips: Sequence[Clip], path: Path) -> tuple[list[Event], int]:
    """Writes the clips one subject after another, shuffled. Returns the true events and the frame count."""
    rng, truth, count = np.random.default_rng(0), [], 0
    grain = rng.normal(0, NOISE, (7, 480, 640, 1)).repeat(3, axis=-1).round().astype(np.int16)

    def held(frame: np.ndarray) -> Iterator[np.ndarray]:
        for index in range(round(RATE * rng.uniform(*PAUSES) / 2)):
            yield cv2.add(frame, grain[index % len(grain)], dtype=cv2.CV_8U)

    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "ultrafast"}, width=640, height=480)
        for clip in sorted(clips, key=lambda clip: (clip.subject, rng.random())):
            video = clip.inputs["video"].read()
            frames = list(held(video[0]))
            start = (count + len(frames)) / RATE
            truth.append(Event(start, start + len(video) / RATE, clip.label, 1.0))
            frames += [*video, *held(video[-1])]
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            count += len(frames)
        container.mux(stream.encode())
    return truth, count


def count_found(truth: Sequence[Event], events: Sequence[Event]) -> int:
    return sum(
        any(e.label == true.label and true.start <= (e.start + e.end) / 2 <= true.end for e in events)
        for true in truth
    )


def watch(recognizer: Recognizer, clips: Sequence[Clip], title: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        truth, frames = join(clips, video := Path(folder, "joined.mp4"))
        wall, cpu = time.perf_counter(), time.process_time()
        events = list(recognizer.watch(video))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    found = count_found(truth, events)
    print(f"{title}: {found} of {len(truth)} found; {len(events) - found} of {len(events)} events false")
    print(f"  {frames} frames: {frames / wall:.1f} a second, {1000 * cpu / frames:.1f} ms of CPU time each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--source", required=True, help="the dataset's raw files")
    parser.add_argument("--subjects", nargs="*", type=int, default=[2, 4, 6, 8])
    parser.add_argument("--classes", nargs="*", default=UtdMhad.CLASSES, help="join only these")
    parser.add_argument("--others", nargs="*", type=Path, default=[], help="videos without gestures")
    args = parser.parse_args()

    recognizer = Recognizer.load(args.model)
    clips = [
        clip
        for clip in UtdMhad.find_clips(args.source)
        if "video" in clip.inputs and clip.subject in args.subjects and clip.label in args.classes
    ]
    for title, known in (("the model's classes", True), ("other classes", False)):
        if chosen := [clip for clip in clips if (clip.label in recognizer.classes) == known]:
            watch(recognizer, chosen, title)
    for video in args.others:
        print(f"{video.name}: {len(list(recognizer.watch(video)))} false events")


if __name__ == "__main__":
    cli.run(main)
