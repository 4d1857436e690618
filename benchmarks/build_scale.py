"""Time and peak memory of a build and of a short training run, at 1 and 10 times the size.

python -m benchmarks.build_scale [--clips 100]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import psutil

FRAMES, WIDTH, HEIGHT = 16, 340, 256
CLASSES = 5
STEPS = 60  # of 16 clips, so that training reads every clip of the larger set
SPLITS = {"train": 0.8, "valid": 0.1, "test": 0.1}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float  # resident, summed over the command's processes


def write_source(folder: Path, clips: int) -> None:
    """IsoGD's layout, filled with links to one video of noise: it is quick to read and large to store."""
    folder.mkdir()
    video = folder / "noise.avi"
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"MJPG"), 10, (WIDTH, HEIGHT))
    for frame in np.random.default_rng(0).integers(0, 256, (FRAMES, HEIGHT, WIDTH, 3), np.uint8):
        writer.write(frame)
    writer.release()
    for split, share in SPLITS.items():
        (folder / split / "001").mkdir(parents=True)
        names = [f"{split}/001/M_{number:05d}.avi" for number in range(round(share * clips))]
        for name in names:
            (folder / name).hardlink_to(video)
        lines = [f"{name} {1 + number % CLASSES}\n" for number, name in enumerate(names)]
        (folder / f"{split}_list.txt").write_text("".join(lines))


def measure(folder: Path, command: str, *options: str) -> Cost:
    arguments = [
        sys.executable, "-m", f"gesture_jax.{command}", "--config=isogd:streams=rgb,size=small",
        f"--config.data.source={folder / 'raw'}", f"--config.modalities.rgb.size={HEIGHT}",
        "--config.modalities.rgb.crop_to_motion=false", f"--config.streams.rgb.train.steps={STEPS}", *options,
    ]  # fmt: skip
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}  # each size builds and compiles afresh
    start, before, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(process.pid)
                peak = max(peak, sum(p.memory_info().rss for p in [parent, *parent.children(recursive=True)]))
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"gesture_jax.{command} failed")
    return Cost(time.perf_counter() - start, sum(os.times()[2:4]) - before, peak / 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=100, help="in the smaller set")
    clips = parser.parse_args().clips
    print("| Clips | Stored (MiB) | Command | Wall (s) | CPU (s) | Peak memory (MiB) |\n" + "|---" * 6 + "|")
    for count in (clips, 10 * clips):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_source(folder / "raw", count)
            costs = {
                "build": measure(folder, "build"),
                "build again": measure(folder, "build"),
                "train and score": measure(folder, "main", f"--workdir={folder / 'run'}"),
            }
            stored = sum(path.stat().st_size for path in folder.rglob("*.array_record*")) / 2**20
        for title, cost in costs.items():
            print(
                f"| {count} | {stored:.0f} | {title} |",
                "{:.1f} | {:.1f} | {:.0f} |".format(*cost),
                flush=True,
            )


if __name__ == "__main__":
    main()
