"""Times each stream's real training step on this machine. It needs no dataset.

example:
  gesture-jax bench --config utd_mhad:streams=depth+skeleton,size=small --batch-size 32
"""

import json
import logging
from collections.abc import Sequence
from typing import Any

from gesture_jax import cli

log = logging.getLogger("gesture_jax.bench")  # __name__ is __main__ under python -m

_HEADER = "batch    clips/s    step ms  compile s    GFLOP/s  of matrix rate  peak MiB"


def _row(stream: dict[str, Any]) -> str:
    return (
        f"{stream['batch_size']:5}{stream['clips_per_s']:11,.2f}{1000 * stream['step_s']:11,.1f}"
        f"{stream['compile_s']:11.1f}{stream['flops_per_s'] / 1e9:11,.1f}"
        f"{stream['share_of_matrix_rate']:16.0%}{stream['peak_bytes'] / 2**20:10,.0f}"
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser("bench", __doc__)
    add = parser.add_argument
    add("--batch-size", type=int, metavar="N", help="over all devices; by default each stream's own")
    add("--seconds", type=float, default=3.0, metavar="S", help="how long to time each stream for (3)")
    add("--json", action="store_true", help="print the figures as JSON")
    args = cli.parse_with_config(parser, argv)
    if args.batch_size is not None and args.batch_size < 1:
        parser.error("--batch-size must be 1 or more")
    if not 0 < args.seconds < float("inf"):
        parser.error("--seconds must be above 0")
    cli.keep_freed_memory()

    from gesture_jax.experiment.bench import Bench
    from gesture_jax.experiment.config import load_settings

    settings = load_settings(args.config, args.overrides)
    if settings.defaults.choose_streams:
        log.info("A run takes those of these streams that suit its clips. To time fewer, add :streams=A+B.")
    bench = Bench(settings)
    machine = bench.machine()
    if args.json:
        streams = {name: bench.stream(name, args.batch_size, args.seconds) for name in settings.streams}
        print(json.dumps({**machine, "streams": streams}))
        return
    rate, width = machine["matrix_flops_per_s"] / 1e9, 2 + max(map(len, ["stream", *settings.streams]))
    print(f"{machine['devices']} x {machine['device']}, {machine['dtype']}: matrix rate {rate:,.0f} GFLOP/s")
    print(f"{'stream':{width}}{_HEADER}", flush=True)
    for name in settings.streams:
        print(f"{name:{width}}{_row(bench.stream(name, args.batch_size, args.seconds))}", flush=True)


if __name__ == "__main__":
    cli.run(main)
