"""Compares our TV-L1 optical flow with OpenCV's DualTVL1 at its defaults, in accuracy and in speed.

The reference is in OpenCV's contrib build, which clashes with the project's own OpenCV. Keep it apart:

    pip install --no-deps --target runs/opencv-contrib opencv-contrib-python-headless
    PYTHONPATH=runs/opencv-contrib JAX_PLATFORMS=cpu python -m benchmarks.tvl1 VIDEO...

The two take turns on the same frames, at 320 x 240. OpenCV gets one pair per core, so that its serial parts
leave no core idle.
"""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import jax
import numpy as np
from jaxtyping import Float, UInt8

from gesture_jax.errors import ClipError
from gesture_jax.formats.video import read_video
from gesture_jax.modalities.tvl1 import tvl1

WIDTH, HEIGHT = 320, 240
MOVING = 1.0  # pixels; the error counts only where the reference moves further

Frames = UInt8[np.ndarray, "time height width"]
Flow = Float[np.ndarray, "pair height width 2"]


def middle_frames(path: Path, pairs: int) -> Frames:
    """Consecutive grey frames from the middle of a clip."""
    video = read_video(path, short_side=HEIGHT)
    if len(video) < 2:
        raise ClipError(f"{path.name} has only one frame")
    start = max(0, (len(video) - pairs - 1) // 2)
    grey = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in video[start : start + pairs + 1])
    return np.stack([cv2.resize(frame, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) for frame in grey])


def opencv_tvl1(frames: Frames) -> Flow:
    def solve(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return cv2.optflow.DualTVL1OpticalFlow_create().calc(first, second, None)  # type: ignore[attr-defined]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack(list(pool.map(solve, frames[:-1], frames[1:])))


def timed(method: Callable[[Frames], Flow], frames: Frames) -> tuple[Flow, Float[np.ndarray, 2]]:
    """The flow, and its wall and CPU time in seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    flow = method(frames)
    return flow, np.array([time.perf_counter() - wall, time.process_time() - cpu])


def mean_error(errors: Float[np.ndarray, " pixel"]) -> str:
    return f"{errors.mean():.3f} px on {errors.size:,} moving pixels" if errors.size else "nothing moves"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--pairs", type=int, default=64, help="frame pairs to share out among the videos")
    args = parser.parse_args()
    if not hasattr(cv2, "optflow"):
        parser.error("this OpenCV has no DualTVL1; --help says how to install it")
    try:
        clips = [middle_frames(path, max(1, args.pairs // len(args.videos))) for path in args.videos]
    except ClipError as error:
        parser.error(str(error))

    cv2.setNumThreads(1)
    _, (first_call, _) = timed(tvl1, clips[0][:2])
    print(f"JAX {jax.__version__} on {jax.default_backend()}, OpenCV {cv2.__version__}")
    print(f"First call, which compiles and is not counted below: {first_call:.1f} s")

    errors, seconds = [], np.zeros((2, 2))
    for path, frames in zip(args.videos, clips, strict=True):
        (ours, our_time), (reference, reference_time) = timed(tvl1, frames), timed(opencv_tvl1, frames)
        errors.append(np.linalg.norm(ours - reference, axis=-1)[np.linalg.norm(reference, axis=-1) > MOVING])
        seconds += [our_time, reference_time]
        print(f"{path.name}: {mean_error(errors[-1])}", flush=True)

    pairs = sum(len(frames) - 1 for frames in clips)
    print(f"Mean end-point error over {pairs} pairs: {mean_error(np.concatenate(errors))}")
    for clock, (our_ms, opencv_ms) in zip(("Wall", "CPU"), 1000 * seconds.T / pairs, strict=True):
        ratio = opencv_ms / our_ms
        print(f"{clock} time per pair: {our_ms:.0f} ms, OpenCV {opencv_ms:.0f} ms, {ratio:.1f}x as fast")


if __name__ == "__main__":
    main()
