"""Times `predict` on one clip, from the start of a new process to its end.

    python -m benchmarks.cold_start MODEL CLIP

No run finds a compiled program from an earlier one. The first run is left out, since it may have to fetch
BlazePose's weights and to compile Python's own modules.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

import numpy as np


def run(model: str, clip: str) -> tuple[float, float]:
    """The wall and CPU seconds."""
    command = [sys.executable, "-m", "gesture_jax.predict", "--model", model, clip]
    with tempfile.TemporaryDirectory() as empty:
        before, start = os.times(), time.perf_counter()
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": empty, "NUMBA_CACHE_DIR": empty}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        wall, after = time.perf_counter() - start, os.times()
    if done.returncode:
        sys.exit(done.stderr)
    return wall, after.children_user + after.children_system - before.children_user - before.children_system


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("clip")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args(argv)
    wall, cpu = np.median([run(args.model, args.clip) for _ in range(1 + args.runs)][1:], axis=0)
    print(f"predict from a cold start, median of {args.runs}: {wall:.1f} s, and {cpu:.1f} s of CPU time")


if __name__ == "__main__":
    main()
