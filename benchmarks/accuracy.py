"""Regenerates the accuracy tables, as the mean of several seeds.

python -m benchmarks.accuracy RAW WORKDIR [--rows ROW ...] [--seeds 0 1 2] [--recipe best] [--final-only]

RAW is UTD-MHAD, but SHREC'17 for its rows, and any table or folder for the row `own`.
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
from gesture_jax.evaluation.metrics import accuracy
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import open_experiment, run_experiment
from gesture_jax.experiment.settings import Settings

UTD_ROWS = {  # the config and its protocol
    "skeleton": ("utd_mhad:streams=skeleton", "cross_subject"),
    "depth+skeleton": ("utd_mhad:streams=depth+skeleton", "cross_subject"),
    "8_fold": ("utd_mhad:streams=skeleton", "8_fold"),
    "rgb": ("utd_mhad:streams=person+parts+pose", "cross_subject"),
    "rgb_3_clips": ("utd_mhad:streams=person+parts+pose", "3_clips"),
}
ROWS = UTD_ROWS | {
    "shrec17_14": ("shrec17:", "14_gestures"),
    "shrec17_28": ("shrec17:", "28_gestures"),
    "own": ("my_videos:", "auto"),
}


def three_clips(seed: int) -> Protocol:
    """Cross-subject, with only three training clips of each class, drawn at random."""

    def protocol(clips: Sequence[Clip]) -> list[Fold]:
        (fold,) = UtdMhad.PROTOCOLS["cross_subject"](clips)
        drawn = [fold.train[index] for index in np.random.default_rng(seed).permutation(len(fold.train))]
        kept = [clip for name in UtdMhad.CLASSES for clip in [c for c in drawn if c.label == name][:3]]
        return [replace(fold, train=kept)]

    return protocol


def final_only(settings: Settings, workdir: Path) -> dict[str, float]:
    """The streams' own test accuracy. It skips the validation networks, which only weigh and calibrate."""
    with open_experiment(settings, workdir) as (context, (fold,)):
        ids, labels = [clip.id for clip in fold.test], np.array(context.labels(fold.test))
        return {
            name: accuracy(unit.scores("test", ids).select(unit.recipe.vote, ids), labels)["top1"]
            for name, unit in context.units(f"{fold.name}_refit", fold.train).items()
        }


def whole_run(settings: Settings, workdir: Path) -> dict[str, float]:
    results = run_experiment(settings, workdir)
    return {name: one["top1"] for name, one in (results["streams"] | {"fused": results["fused"]}).items()}


def run(row: str, seed: int, args: argparse.Namespace) -> dict[str, Any]:
    """Top-1 of each stream and fused, in percent."""
    (config, protocol), workdir = ROWS[row], args.workdir / f"{args.recipe}_{args.size}_{row}_{seed}"
    UtdMhad.PROTOCOLS["3_clips"] = three_clips(seed)
    overrides = {"data.source": args.source, "data.dir": args.built, "data.protocol": protocol, "seed": seed}
    settings = load_settings(f"{config},recipe={args.recipe},size={args.size}", overrides)
    fresh, start = not workdir.exists(), time.perf_counter()
    shares = (final_only if args.final_only else whole_run)(settings, workdir)
    top1 = {name: 100 * share for name, share in shares.items()}
    print(f"| {row} | {seed} | {_cell(top1)} | {f'{time.perf_counter() - start:.0f}' * fresh} |", flush=True)
    return top1


def _cell(top1: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.1f}" for name, value in top1.items())


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(UTD_ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--recipe", default="best")
    parser.add_argument("--size", default="small")
    parser.add_argument("--built", default="", metavar="DIR", help="as data.dir")
    parser.add_argument("--final-only", action="store_true", help="train only the networks that are tested")
    args = parser.parse_args(argv)
    cli.keep_freed_memory()
    cli.keep_compiled_programs()
    print("| Row | Seed | Top-1, % | Seconds |\n|---|---|---|---|")
    for row in args.rows:
        runs = [run(row, seed, args) for seed in args.seeds]
        print(f"| {row} | mean | {_cell({name: mean(one[name] for one in runs) for name in runs[0]})} | |")


if __name__ == "__main__":
    main()
