"""Takes labelled recordings to a trained, evaluated recogniser. Running it again resumes.

example:
  gesture-jax main --config utd_mhad:streams=depth+skeleton,size=small \\
      --workdir runs/utd --config.data.source=RAW
"""

from collections.abc import Sequence
from pathlib import Path

from gesture_jax import cli


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser("main", __doc__)
    parser.add_argument("--workdir", required=True, type=Path, help="for the results, report and model")
    args = cli.parse_with_config(parser, argv)
    cli.keep_freed_memory()

    from gesture_jax.experiment.config import load_settings
    from gesture_jax.experiment.run import run_experiment
    from gesture_jax.report.table import results_table

    cli.keep_compiled_programs()
    results = run_experiment(load_settings(args.config, args.overrides), args.workdir)
    print(results_table(results))
    print(f"\nReport: {args.workdir / 'report.html'}\nModel:  {args.workdir / 'model'}")


if __name__ == "__main__":
    cli.run(main)
