"""Times the training input pipeline beside PyTorch's DataLoader, in clips per second of CPU time.

    python -m benchmarks.input_pipeline UTD_MHAD_FOLDER

A few clips are built at each size, and written out again as JPEG frames for the peers in torch_input.py.
Once both sides are seen to give the same example, they take turns. All their threads and processes count.
Files come from the system's page cache on both sides; neither keeps any frames itself.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
import torch

from benchmarks.torch_input import Clips, JointClips, OpenCvClips, PillowClips, dump
from gesture_jax import cli
from gesture_jax.data.loader import training_batches
from gesture_jax.data.records import Records
from gesture_jax.experiment.config import load_settings
from gesture_jax.modalities.flow import FlowPixels
from gesture_jax.transforms.sampler import Sampler

STREAMS = ("rgb", "flow", "depth", "saliency", "person", "parts", "pose", "skeleton")
_UNTUNED = {  # a shape that no recipe has and no code was tuned on
    **{f"modalities.{name}.size": "180" for name in ("rgb", "flow")},
    **{f"modalities.{name}.size": "100" for name in ("depth", "saliency", "person")},
    **{f"streams.{name}.sampling.size": "150" for name in STREAMS[:2]},
    **{f"streams.{name}.sampling.segments": "5" for name in STREAMS[:2]},
    **{f"streams.{name}.sampling.size": "80" for name in STREAMS[2:6]},
    **{f"streams.{name}.sampling.frames": "24" for name in STREAMS[2:6]},
    **{f"streams.{name}.sampling.frames": "50" for name in STREAMS[6:]},
    **{f"streams.{name}.train.batch_size": "24" for name in STREAMS},
    "modalities.flow.method": "dis",
}
SHAPES = {"full": ("full", {}), "small": ("small", {}), "untuned": ("full", _UNTUNED)}
TURN = 0.25  # seconds of CPU time, at least

Batches = Generator[float]  # with each batch, the CPU time that other processes have used so far


def ours(records: Records, sampler: Sampler, ids: Sequence[str], batch_size: int) -> Batches:
    for _ in training_batches(records, sampler, [(clip, 0) for clip in ids], 0, batch_size, 0):
        yield 0.0


def _collate(examples: list[Any]) -> tuple[Any, float]:
    worker_time = time.process_time() if torch.utils.data.get_worker_info() else 0
    return torch.utils.data.default_collate(examples), worker_time


def theirs(clips: Clips, batch_size: int, workers: int) -> Batches:
    order = torch.utils.data.RandomSampler(clips, num_samples=2**40)
    loader = torch.utils.data.DataLoader(
        clips, batch_size, sampler=order, num_workers=workers, collate_fn=_collate
    )
    for _, worker_time in loader:
        yield worker_time


def _time_at_rest() -> float:
    """This process's CPU time, once its threads have filled their buffers."""
    while True:
        before = time.process_time()
        time.sleep(0.03)
        if time.process_time() - before < 5e-4:
            return before


def batch_seconds(batches: Batches) -> float:
    """The CPU time of a batch, from one moment with full buffers to another."""
    start, count = next(batches) + _time_at_rest(), 1
    while (elsewhere := next(batches)) + time.process_time() - start < TURN:
        count += 1
    return (elsewhere + _time_at_rest() - start) / count


def check_same(records: Records, clip: str, peer: Clips) -> None:
    """With the same random numbers, the peer's example is ours, but for JPEG's loss and Pillow's filter."""
    sampler = replace(peer.sampler, twins=(None,))
    expected = sampler.example(records[clip], 0, np.random.default_rng(0))["input"].astype(float)
    found = type(peer)(peer.clips, sampler)[0][0].numpy()
    if isinstance(peer, JointClips):
        np.testing.assert_allclose(found, expected, atol=1e-3)
        return
    if isinstance(peer, PillowClips):
        found = (127.5 * found + 127.5).transpose(0, 2, 3, 1)
    if isinstance(sampler.content, FlowPixels):
        expected = expected.transpose(0, 3, 1, 2)
    # Our depth is relative to the body within the crop, and the peer's to that in the whole clip.
    error, limit = np.abs(found.reshape(expected.shape) - expected).mean(), 4
    assert error < limit, (
        f"{type(peer).__name__} differs from ours by {error:.1f} levels on {sampler.content}"
    )


def few_clips(source: Path, count: int, folder: Path) -> Path:
    """A folder with links to all recordings of `count` clips, spread over those that have a video."""
    files = {path.name: path.absolute() for path in source.rglob("a*_s*_t*_*")}
    takes = sorted(name.removesuffix("color.avi") for name in files if name.endswith("_color.avi"))
    if not takes:
        sys.exit(f"{source} holds none of UTD-MHAD's videos")
    chosen = tuple(takes[:: max(1, len(takes) // count)][:count])
    folder.mkdir()
    for name in files:
        if name.startswith(chosen):
            (folder / name).symlink_to(files[name])
    return folder


def compare(args: argparse.Namespace, shape: str, source: Path, scratch: Path) -> None:
    size, changes = SHAPES[shape]
    config = f"utd_mhad:streams={'+'.join(args.streams)},size={size}"
    overrides = {"data.source": str(source), "data.dir": str(args.data_dir or scratch / "built")} | {
        key: value
        for key, value in changes.items()
        if key.startswith("modalities") or key.split(".")[1] in args.streams
    }
    # Another process builds, since the DataLoader cannot fork one in which JAX has run.
    options = [f"--config.{key}={value}" for key, value in overrides.items()]
    command = [sys.executable, "-m", "gesture_jax.build", "--config", config, *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    settings = load_settings(config, overrides)
    dataset = settings.build()
    ids = [clip.id for clip in dataset.clips]
    for name, recipe in settings.streams.items():
        records, batch_size = dataset.records(name), recipe.train.batch_size
        sampler = recipe.sampler(settings.modalities, ["any"], {})
        files = [dump(records[clip][:], sampler.content, scratch / shape / name / clip) for clip in ids]
        kinds = [JointClips] if recipe.sampling.kind == "track" else [OpenCvClips, PillowClips]
        peers = [kind(files, sampler) for kind in kinds]
        for peer in peers:
            check_same(records, ids[0], peer)
        # The workers fork before our threads start.
        sides = [
            *(theirs(peer, batch_size, args.workers) for peer in peers),
            ours(records, sampler, ids, batch_size),
        ]
        for batches in sides:
            list(itertools.islice(batches, 2))
            _time_at_rest()
        turns = [[batch_seconds(batches) for batches in sides] for _ in range(args.turns)]
        for batches in sides:
            batches.close()
        *others, rate = (batch_size / median(seconds) for seconds in zip(*turns, strict=True))
        cells = "".join(f"{other:9.0f}{rate / other:6.1f}x" for other in others)
        print(f"{shape:9}{name:9}{rate:7.0f}{cells}", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="UTD-MHAD, with video, depth and skeleton files")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--streams", nargs="+", choices=STREAMS, default=STREAMS)
    parser.add_argument("--clips", type=int, default=6)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--workers", type=int, choices=(0, 1), default=1, help="the DataLoader's processes")
    parser.add_argument("--data-dir", type=Path, help="keeps the built clips for the next run")
    args = parser.parse_args(argv)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    cli.keep_freed_memory()  # as a training run does; the peers gain from it too
    print("Clips per second of CPU time: ours, then the DataLoader with OpenCV or NumPy, then with Pillow")
    with tempfile.TemporaryDirectory() as scratch:
        source = few_clips(args.source, args.clips, Path(scratch, "source"))
        for shape in args.shapes:
            compare(args, shape, source, Path(scratch))


if __name__ == "__main__":
    main()
