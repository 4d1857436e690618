"""Times the training step beside the same network in PyTorch, eager and compiled, on the hardware present.

python -m benchmarks.steps [NETWORK ...] [--size full|small|untuned] [--peers eager|compiled]

One contender compiles at a time, since another on the GPU would mislead its autotuning. A CPU must be idle:
beside another job, PyTorch's threads wait for each other and take many times as long.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from multiprocessing import get_context
from multiprocessing.connection import Connection
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.steps.cases import FULL, SIZES, Case
from benchmarks.steps.contenders import Ours, Torch

PEERS = ("eager", "compiled")
_PROCESSES = get_context("forkserver")  # a spawned process would inherit our peak memory
SETTLING = 6  # seconds
TURN = 0.7  # seconds; a turn is at least one step


def _serve(pipe: Connection, kind: type, *settings: Any) -> None:
    held = kind(*settings)
    while True:
        method, *arguments = pipe.recv()
        pipe.send(getattr(held, method)(*arguments))


class Contender:
    """A step in a process of its own, which has until `deadline` for everything."""

    def __init__(self, name: str, deadline: float, *arguments: Any) -> None:
        self.name, self.deadline, self.compiling = name, deadline, 0.0
        self._pipe, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(target=_serve, args=(theirs, *arguments))
        self._process.start()
        theirs.close()  # so that its death shows here at once

    def ask(self, method: str, *arguments: Any) -> Any:
        self._pipe.send((method, *arguments))
        if not self._pipe.poll(max(self.deadline - time.monotonic(), 0)):
            raise TimeoutError(f"time ran out in {method} of {self.name}")
        return self._pipe.recv()

    def warm_up(self) -> np.ndarray:
        self.compiling, logits = self.ask("warm_up")
        print(f"{self.name} is ready; compiling took {self.compiling:.0f} s", file=sys.stderr)
        return logits

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _race(case: Case, device: str, ours: Contender, peer: Contender, turns: int) -> float:
    """Prints a row for both, and returns how many times as fast we are."""
    for each in (ours, peer):  # until their heaps have stopped growing
        each.ask("seconds", SETTLING)
    times = [[each.ask("seconds", TURN) for each in (ours, peer)] for _ in range(turns)]
    seconds = [median(each) for each in zip(*times, strict=True)]
    memory = [each.ask("peak_memory") for each in (ours, peer)]
    flops, rate = peer.ask("flops"), ours.ask("matrix_rate")
    for each, step, peak in zip((ours, peer), seconds, memory, strict=True):
        print(
            f"| {case.network} | {case.schedule(device == 'cpu').batch_size} | {each.name} |",
            f"{step * 1e3:.2f} | {step / seconds[0]:.2f} | {flops / step / 1e9:.0f} of {rate / 1e9:.0f} |",
            f"{peak / 2**30:.1f} | {each.compiling:.0f} | {device} |",
            flush=True,
        )
    return seconds[1] / seconds[0]


def _compare(case: Case, peers: Sequence[str], turns: int, deadline: float) -> Iterator[tuple[str, float]]:
    """Races each peer in turn, once it is seen to give our logits from our weights."""
    with closing(Contender("ours", deadline, Ours, case)) as ours:
        device, *same = ours.ask("start")
        logits = ours.warm_up()
        for name in peers:
            with closing(Contender(name, deadline, Torch, case, name == "compiled", device, *same)) as peer:
                error = np.linalg.norm(peer.warm_up() - logits) / np.linalg.norm(logits)
                if not error < (1e-3 if device == "cpu" else 0.05):
                    raise SystemExit(f"{case.network} differs from {name} by {error:.2g} of its logits.")
                yield name, _race(case, device, ours, peer, turns)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="*", default=list(FULL), help=", ".join(FULL))
    parser.add_argument("--size", choices=SIZES, nargs="+", default=["full"])
    parser.add_argument("--peers", choices=PEERS, nargs="+", default=PEERS)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--limit", type=float, default=470, help="seconds for each network and size")
    args = parser.parse_args(argv)
    if unknown := set(args.networks) - set(FULL):
        parser.error(f"there is no network {min(unknown)}; choose from {', '.join(FULL)}")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the peers need their share of the GPU
    print("| Network | Batch | Step | ms | Times ours | GFLOP/s | Peak GiB | Compiling, s | Device |")
    print("|---" * 9 + "|")
    ratios: dict[tuple[str, str], list[float]] = {}
    for size in args.size:
        for case in (SIZES[size][name] for name in args.networks):
            try:
                for peer, ratio in _compare(case, args.peers, args.turns, time.monotonic() + args.limit):
                    ratios.setdefault((size, peer), []).append(ratio)
            except TimeoutError as error:
                print(f"| {case.network} | | not measured: {error} |", flush=True)
    for (size, peer), found in ratios.items():
        print(f"Geometric mean against {peer}, {len(found)} {size} networks: {geometric_mean(found):.2f}")
