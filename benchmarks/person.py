"""Times the building of `person`, `parts` and `pose` beside MediaPipe 0.10.21 with masks.

MediaPipe needs an older NumPy, so keep it apart:

    python -m venv runs/mediapipe && runs/mediapipe/bin/pip install mediapipe==0.10.21
    python -m benchmarks.person --peer runs/mediapipe/bin/python VIDEO...

The two take turns on each video, with their networks loaded. Both times include decoding it.
Ours also includes labelling the parts, cropping, and encoding all three modalities for storage.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from gesture_jax.inference.inputs import as_source
from gesture_jax.modalities.target_person import Person
from gesture_jax.transforms.body import LAYOUTS

WRISTS = [LAYOUTS["h36m"].joints.index(f"{side}_wrist") for side in ("left", "right")]


def ours(path: Path) -> tuple[float, np.ndarray]:
    """The CPU seconds, and each frame's wrists as shares of its width and height."""
    producer, start = Person(), time.process_time()
    video, target = loaded = producer.load({"video": as_source("video", path)})
    producer.encode(loaded)
    seconds = time.process_time() - start
    assert target is not None
    return seconds, np.where(target.found[:, None, None], target.pixels[:, WRISTS], np.nan) / video.shape[
        2:0:-1
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--peer", required=True, metavar="PYTHON", help="one that has mediapipe==0.10.21")
    parser.add_argument("--clips", type=int, default=24, help="how many of the videos to take, evenly")
    args = parser.parse_args(argv)
    videos = args.videos[:: max(1, len(args.videos) // args.clips)][: args.clips]
    cv2.setNumThreads(1)
    ours(videos[0])
    command = [args.peer, "-P", str(Path(__file__).with_name("mediapipe_peer.py"))]
    times, errors = [], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        for path in videos:
            seconds, wrists = ours(path)
            print(path, file=peer.stdin, flush=True)
            if not (line := peer.stdout and peer.stdout.readline()):
                parser.error(f"{args.peer} could not run MediaPipe")
            theirs = json.loads(line)
            times.append([1000 * seconds / len(wrists), 1000 * theirs["seconds"] / len(theirs["wrists"])])
            if len(wrists) == len(theirs["wrists"]):  # we even out a variable frame rate
                errors.append(np.linalg.norm(wrists * theirs["size"] - theirs["wrists"], axis=-1))
    our_ms, their_ms = np.median(times, axis=0)
    print(f"CPU time per frame, median of {len(videos)} clips: {our_ms:.1f} ms, MediaPipe {their_ms:.1f} ms, "
          f"{their_ms / our_ms:.2f}x as fast")  # fmt: skip
    if errors:
        error, worst = np.concatenate(errors), max(np.nanmean(clip, axis=0).max() for clip in errors)
        print(f"Wrists from MediaPipe's over {len(error)} frames: {np.nanmean(error):.1f} px on average, "
              f"{worst:.1f} px for the worst wrist of any clip")  # fmt: skip


if __name__ == "__main__":
    main()
