"""Times the building of paper 1's four modalities beside the usual way: dumping frames, and OpenCV's TV-L1.

The peer needs OpenCV's contrib build, which clashes with the project's own OpenCV. Keep it apart:

    pip install --no-deps --target runs/opencv-contrib opencv-contrib-python-headless
    PYTHONPATH=runs/opencv-contrib JAX_PLATFORMS=cpu python -m benchmarks.paper1_build ISOGD_FOLDER

Each side reads the videos and ends with encoded frames of rgb, flow, depth and saliency. The peer works at
the sizes that we store. Its TV-L1 is so slow that it runs on a few pairs, spread over each clip.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from gesture_jax.inference.inputs import as_source
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.flow import quantise
from gesture_jax.modalities.saliency import frequency_tuned
from gesture_jax.recipes.catalogue import modality_recipe
from gesture_jax.transforms.temporal import nearest

NAMES = ("rgb", "flow", "depth", "saliency")


def settings() -> dict[str, Modalities]:
    full, small = (modality_recipe("paper", size) for size in ("full", "small"))
    dis = Modalities(full, flow=replace(full.flow, method="dis"))
    untuned = Modalities(dis, **{name: replace(getattr(dis, name), size=180) for name in NAMES})
    return {"full_dis": dis, "full_tvl1": Modalities(full, flow=replace(full.flow, method="tvl1")),
            "small": small, "untuned_dis": untuned}  # fmt: skip


def ours(modalities: Modalities, video: Path, depth: Path) -> tuple[float, dict[str, tuple[int, int]]]:
    """The CPU seconds per frame, and the width and height at which each modality is stored."""
    inputs = {"video": as_source("video", video), "depth": as_source("depth", depth)}
    producers, start = {name: modalities.producer(name) for name in NAMES}, time.process_time()
    stored = {name: producer.encode(producer.load(inputs))[name] for name, producer in producers.items()}
    seconds = time.process_time() - start
    shapes = {name: producers[name].codecs[name].decode(stored[name][0]).shape for name in NAMES}
    return seconds / len(stored["rgb"]), {name: (shape[1], shape[0]) for name, shape in shapes.items()}


def _frames(path: Path) -> list[np.ndarray]:
    video, frames = cv2.VideoCapture(str(path)), []
    while (frame := video.read()[1]) is not None:
        frames.append(frame)
    return frames


def theirs(video: Path, depth: Path, sizes: dict[str, tuple[int, int]], pairs: int, folder: str) -> float:
    """The CPU seconds per frame."""

    def dump(name: str, image: np.ndarray) -> None:
        cv2.imwrite(f"{folder}/{name}.jpg", image)

    start, colour = time.process_time(), _frames(video)
    for index, frame in enumerate(colour):
        dump(f"rgb_{index}", cv2.resize(frame, sizes["rgb"]))
        dump(f"saliency_{index}", frequency_tuned(cv2.resize(frame, sizes["saliency"])[..., ::-1]))
    for index, frame in enumerate(_frames(depth)):
        dump(f"depth_{index}", cv2.resize(frame[..., 0], sizes["depth"]))
    dumping, start = time.process_time() - start, time.process_time()
    solver = cv2.optflow.DualTVL1OpticalFlow_create()  # type: ignore[attr-defined]
    for index in nearest(len(colour) - 1, pairs):
        grey = [
            cv2.cvtColor(cv2.resize(f, sizes["flow"]), cv2.COLOR_BGR2GRAY) for f in colour[index : index + 2]
        ]
        for axis, plane in zip("xy", cv2.split(quantise(solver.calc(*grey, None))), strict=True):
            dump(f"{axis}_{index}", plane)
    return (dumping + (time.process_time() - start) / pairs * (len(colour) - 1)) / len(colour)


def main(argv: Sequence[str] | None = None) -> None:
    choices = settings()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="a folder with IsoGD's M_*.avi and K_*.avi, at any depth")
    parser.add_argument("--settings", nargs="+", choices=choices, default=list(choices))
    parser.add_argument("--clips", type=int, default=5)
    parser.add_argument("--pairs", type=int, default=4, help="of each clip, for the peer's TV-L1")
    args = parser.parse_args(argv)
    videos = sorted(args.source.rglob("M_*.avi"))
    if not videos:
        parser.error(f"{args.source} holds no M_*.avi")
    if not hasattr(cv2, "optflow"):
        parser.error("this OpenCV has no DualTVL1; --help says how to install it")
    clips = [
        (videos[i], videos[i].with_name(f"K{videos[i].name[1:]}")) for i in nearest(len(videos), args.clips)
    ]
    cv2.setNumThreads(1)
    print(f"CPU time per frame, median of {len(clips)} clips")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.settings:
            times = []
            for clip in clips:
                seconds, sizes = ours(choices[name], *clip)
                times.append([seconds, theirs(*clip, sizes, args.pairs, folder)])
            our_ms, their_ms = 1000 * np.median(times, axis=0)
            print(
                f"{name:12}{our_ms:7.1f} ms, the peer {their_ms:6.0f} ms, {their_ms / our_ms:5.1f}x as fast"
            )


if __name__ == "__main__":
    main()
