"""Trains every `size=full` stream for three steps on a few real clips, and scores with it.

This shows that the papers' sizes run on this hardware; it measures no accuracy.

python -m benchmarks.full_size RAW_UTD_MHAD [STREAM ...]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import run_experiment
from gesture_jax.recipes.paper import STREAMS
from gesture_jax.training.progress import read_history

CLIPS = ("a1_s1_t1", "a3_s1_t1", "a1_s3_t1", "a3_s3_t1", "a1_s2_t1")


def main(source: str, *streams: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (raw := folder / "raw").mkdir()
        for path in Path(source).rglob("a*_*"):
            if path.name.startswith(CLIPS):
                shutil.copy(path, raw)
        for stream in streams or STREAMS:
            short = {"steps": "3", "batch_size": "2", "passes": "2"}
            overrides = {f"streams.{stream}.train.{key}": value for key, value in short.items()}
            overrides |= {"data.source": str(raw), "data.dir": str(folder / "data"), "refit": "false"}
            start = time.perf_counter()
            results = run_experiment(load_settings(f"utd_mhad:streams={stream}", overrides), folder / stream)
            history = read_history(folder / stream / "streams" / stream / "holdout_fit")
            print(
                f"{stream}: {results['streams'][stream]['network']},",
                f"losses {[round(row['loss'], 3) for row in history]},",
                f"{results['test_clips']} test clip scored, {time.perf_counter() - start:.0f} s",
                flush=True,
            )
            shutil.rmtree(folder / stream)


if __name__ == "__main__":
    main(*sys.argv[1:])
