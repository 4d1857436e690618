"""Kills a sweep of UTD-MHAD's skeleton stream half-way, resumes it, and counts its trials and compilations.

python -m benchmarks.sweep RAW FOLDER [ARGS FOR THE SWEEP...]
"""

import csv
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

TRIALS = 24
STEPS = 150


def _programs(cache: Path) -> Counter[str]:
    return Counter(path.name.partition("-")[0] for path in cache.glob("*-cache"))


def _finished(workdir: Path) -> dict[Path, str]:
    stored = {path: path.read_text() for path in workdir.glob("trials/*/trial.json")}
    return {path: text for path, text in stored.items() if json.loads(text)["state"] != "unfinished"}


def _await(process: subprocess.Popen, path: Path) -> None:
    while not path.exists():
        if process.poll() is not None:
            sys.exit("The sweep ended early.")
        time.sleep(0.05)


def main() -> None:
    source, folder, *extra = sys.argv[1:]
    Path(folder).mkdir(parents=True)
    workdir, cache = Path(folder, "sweep"), Path(folder, "compiled")
    command = [sys.executable, "-m", "gesture_jax.sweep", f"--workdir={workdir}", f"--trials={TRIALS}"]
    command += [
        "--config=utd_mhad:streams=skeleton,recipe=paper,size=small",
        f"--config.data.source={source}",
    ]
    command += [f"--config.streams.skeleton.train.steps={STEPS}", *extra]
    # An empty cache that keeps every program, however small.
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
    }

    first = subprocess.Popen(command, env=environment)
    _await(first, workdir / "trials/0001")
    after_one = _programs(cache)
    _await(first, workdir / f"trials/{TRIALS // 2:04d}/streams/skeleton/holdout_fit/history.json")
    first.kill()
    first.wait()
    before = _finished(workdir)
    started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, env=environment, check=True)
    used, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - started[1]
    cpu = used.ru_utime + used.ru_stime - started[0].ru_utime - started[0].ru_stime

    with (workdir / "trials.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    distinct = {tuple(value for key, value in row.items() if key.startswith("streams.")) for row in rows}
    log = "".join(path.read_text() for path in workdir.glob("workers/*.log"))
    begun = Counter(re.findall(r"Trial (\d+)", log))
    after_all = _programs(cache)
    print(
        f"\nKilled after {len(before)} finished trials. The rest took {cpu:.0f} CPU-seconds and {wall:.0f} s."
    )
    print(f"{len(rows)} trials, {len(distinct)} distinct:", dict(Counter(row["state"] for row in rows)))
    print(
        "Taken up twice:",
        [trial for trial, times in begun.items() if times > 1],
        re.findall("Resuming.*", log),
    )
    print(f"Compiled programs after one trial: {after_one.total()}; after all: {after_all.total()}")
    print(dict(after_all))
    assert len(rows) == len(distinct) == len(_finished(workdir)) == TRIALS
    assert before.items() <= _finished(workdir).items()
    assert after_all == after_one


if __name__ == "__main__":
    main()
