"""Searches a config's hyperparameters, judging trials on validation clips. Running it again resumes.

example:
  gesture-jax sweep --config utd_mhad:streams=skeleton,size=small \\
      --workdir runs/sweep --trials 24 --config.data.source=RAW
"""

import signal
from argparse import ArgumentTypeError
from collections.abc import Sequence
from typing import NoReturn

from gesture_jax import cli
from gesture_jax.errors import Preempted, UserError
from gesture_jax.runtime import paths


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _preempt(*_: object) -> NoReturn:
    raise Preempted


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser("sweep", __doc__)
    parser.add_argument("--workdir", required=True, help="a folder or gs:// URL for the trials and report")
    parser.add_argument("--trials", required=True, type=_count, metavar="N", help="in all; raise it to go on")
    parser.add_argument(
        "--space",
        default="default",
        metavar="NAME",
        help="default, learning_rate, augmentation, a stream's name, or one of the config's SPACES",
    )
    parser.add_argument("--search", choices=("tpe", "random", "grid"), default="tpe", help="by default tpe")
    parser.add_argument("--no-pruning", action="store_true", help="let every trial train to the end")
    parser.add_argument("--parallel", type=_count, default=1, metavar="N", help="trials side by side")
    parser.add_argument(
        "--launcher",
        default="",
        metavar="COMMAND",
        help="starts each worker, as in 'launch/slurm.sh --gpus=1 --'; {worker} stands for its number",
    )
    args = cli.parse_with_config(parser, argv)

    from gesture_jax.tuning.controller import Controller
    from gesture_jax.tuning.records import SweepSpec
    from gesture_jax.tuning.search import Search
    from gesture_jax.tuning.summary import closing_words
    from gesture_jax.tuning.workers import make_workers

    job = SweepSpec(args.config, args.overrides, args.space, tuple(args.plugin))
    workdir = paths.local(args.workdir).absolute()
    if args.launcher:
        _check_here(args.config, args.overrides, args.space)
    workers = make_workers(workdir, job, args.parallel, args.launcher)
    signal.signal(signal.SIGTERM, _preempt)
    search = Search(args.search, pruning=not args.no_pruning)
    trials = Controller(workdir, job, search, workers, args.trials).run()
    if not any(trial.state == "complete" for trial in trials):
        raise UserError(
            f"Every trial failed; the same command tries them again. The first: {trials[0].reason}"
        )
    print(closing_words(workdir, job, trials))


def _check_here(config: str, overrides: dict[str, str], space: str) -> None:
    """Finds a mistake in the config before a worker has waited in a queue to find it."""
    import jax

    from gesture_jax.tuning.spaces import load_space

    jax.config.update("jax_platforms", "cpu")  # the accelerators are the workers'
    load_space(config, overrides, space)


if __name__ == "__main__":
    cli.run(main)
