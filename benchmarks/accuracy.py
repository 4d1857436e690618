"""Regenerates the accuracy table: UTD-MHAD at `size=small`, as the mean of several seeds.

python -m benchmarks.accuracy RAW_UTD_MHAD WORKDIR [--rows ROW ...] [--seeds 0 1 2] [--recipe best]

Runs that WORKDIR already holds are not repeated, and show no time.
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from data_builders.utd_mhad import UtdMhad
from gesture_jax import cli
from gesture_jax.data.clip import Clip
from gesture_jax.data.protocols import Fold, Protocol
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import run_experiment

ROWS = {  # streams and protocol
    "skeleton": ("skeleton", "cross_subject"),
    "depth+skeleton": ("depth+skeleton", "cross_subject"),
    "8_fold": ("skeleton", "8_fold"),
    "rgb": ("person+parts+pose", "cross_subject"),
    "rgb_3_clips": ("person+parts+pose", "3_clips"),
}


def three_clips(seed: int) -> Protocol:
    """Cross-subject, with only three training clips of each class, drawn at random."""

    def protocol(clips: Sequence[Clip]) -> list[Fold]:
        (fold,) = UtdMhad.PROTOCOLS["cross_subject"](clips)
        drawn = [fold.train[index] for index in np.random.default_rng(seed).permutation(len(fold.train))]
        kept = [clip for name in UtdMhad.CLASSES for clip in [c for c in drawn if c.label == name][:3]]
        return [replace(fold, train=kept)]

    return protocol


def run(row: str, seed: int, args: argparse.Namespace) -> dict[str, Any]:
    """Top-1 of each stream and fused, in percent."""
    (streams, protocol), workdir = ROWS[row], args.workdir / f"{args.recipe}_{row}_{seed}"
    UtdMhad.PROTOCOLS["3_clips"] = three_clips(seed)
    overrides = {"data.source": args.source, "data.protocol": protocol, "seed": str(seed)}
    settings = load_settings(f"utd_mhad:streams={streams},recipe={args.recipe},size=small", overrides)
    fresh, start = not workdir.exists(), time.perf_counter()
    results = run_experiment(settings, workdir)
    top1 = {
        name: 100 * one["top1"] for name, one in (results["streams"] | {"fused": results["fused"]}).items()
    }
    print(f"| {row} | {seed} | {_cell(top1)} | {f'{time.perf_counter() - start:.0f}' * fresh} |", flush=True)
    return top1


def _cell(top1: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.1f}" for name, value in top1.items())


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--recipe", default="best")
    args = parser.parse_args(argv)
    cli.keep_freed_memory()
    cli.keep_compiled_programs()
    print("| Row | Seed | Top-1, % | Seconds |\n|---|---|---|---|")
    for row in args.rows:
        runs = [run(row, seed, args) for seed in args.seeds]
        print(f"| {row} | mean | {_cell({name: mean(one[name] for one in runs) for name in runs[0]})} | |")


if __name__ == "__main__":
    main()
