"""Times the training step beside the same network in PyTorch, eager and compiled, on the hardware present.

python -m benchmarks.steps [NETWORK ...] [--size full|small|untuned] [--eager-only] [--together]
"""

import argparse
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing import get_context
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.steps.cases import FULL, SIZES, Case
from benchmarks.steps.contenders import Ours, Torch

TURN = 0.7  # seconds; a turn is at least one step
_held: list[Any] = []  # in a contender's process


def _hold(kind: type, *arguments: Any) -> None:
    _held.append(kind(*arguments))


def _ask(method: str, *arguments: Any) -> Any:
    return getattr(_held[0], method)(*arguments)


@dataclass
class Contender:
    title: str
    process: ProcessPoolExecutor
    compiling: float = 0.0
    times: list[float] = field(default_factory=list)

    def ask(self, method: str, *arguments: Any) -> Any:
        return self.process.submit(_ask, method, *arguments).result()

    def warm_up(self) -> np.ndarray:
        self.compiling, logits = self.ask("warm_up")
        print(f"{self.title} is ready; compiling took {self.compiling:.0f} s", file=sys.stderr)
        return logits


def _prepare(case: Case, peers: Sequence[str], stack: ExitStack) -> tuple[str, dict[str, Contender]]:
    """Compiles each contender, and checks that all compute the same logits from the same weights."""

    def start(name: str, *arguments: Any) -> Contender:
        process = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
        process.submit(_hold, *arguments).result()
        return Contender(f"{case.network}, {name},", process)

    field = {"ours": start("ours", Ours, case)}
    device, *same = field["ours"].ask("start")
    with ThreadPoolExecutor(1 if device == "cpu" else None) as pool:
        started = pool.map(lambda peer: start(peer, Torch, case, peer == "compiled", device, *same), peers)
        field |= zip(peers, started, strict=True)
        ours, *theirs = pool.map(Contender.warm_up, field.values())
    error = max(np.linalg.norm(logits - ours) / np.linalg.norm(ours) for logits in theirs)
    if not error < (1e-3 if device == "cpu" else 0.05):
        raise SystemExit(f"{case.network} differs from its peer by {error:.2g} of its logits.")
    return device, field


def _race(case: Case, device: str, field: dict[str, Contender], turns: int) -> dict[str, float]:
    """Prints a row for each contender, and returns how many times as fast as each we are."""
    for _ in range(turns):
        for contender in field.values():
            contender.times.append(contender.ask("seconds", TURN))
    memory = {name: contender.ask("peak_memory") for name, contender in field.items()}
    flops, rate = field["eager"].ask("flops"), field["ours"].ask("matrix_rate")
    seconds = {name: median(contender.times) for name, contender in field.items()}
    for name, time in seconds.items():
        print(
            f"| {case.network} | {case.schedule(device == 'cpu').batch_size} | {name} | {time * 1e3:.2f} |",
            f"{time / seconds['ours']:.2f} | {flops / time / 1e9:.0f} of {rate / 1e9:.0f} |",
            f"{memory[name] / 2**30:.1f} | {field[name].compiling:.0f} | {device} |",
            flush=True,
        )
    return {name: time / seconds["ours"] for name, time in seconds.items()}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="*", default=list(FULL), help=", ".join(FULL))
    parser.add_argument("--size", choices=SIZES, nargs="+", default=["full"])
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile")
    parser.add_argument("--together", action="store_true", help="compile all networks at once; takes memory")
    args = parser.parse_args(argv)
    if unknown := set(args.networks) - set(FULL):
        parser.error(f"there is no network {min(unknown)}; choose from {', '.join(FULL)}")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the peers need their share of the GPU
    peers = ["eager"] if args.eager_only else ["eager", "compiled"]
    cases = [SIZES[size][name] for size in args.size for name in args.networks]
    print("| Network | Batch | Step | ms | Times ours | GFLOP/s | Peak GiB | Compiling, s | Device |")
    print("|---" * 9 + "|")
    ratios = []
    for group in [cases] if args.together else [[case] for case in cases]:
        with ExitStack() as stack, ThreadPoolExecutor(len(group)) as pool:
            fields = list(pool.map(lambda case: _prepare(case, peers, stack), group))
            ratios += [_race(case, *field, args.turns) for case, field in zip(group, fields, strict=True)]
    for peer in peers:
        print(f"Geometric mean against {peer}: {geometric_mean(ratio[peer] for ratio in ratios):.2f}")
