"""Takes labelled recordings to a trained, evaluated recogniser. Running it again resumes.

example:
  gesture-jax main --config utd_mhad:streams=depth+skeleton,size=small \\
      --workdir runs/utd --config.data.source=RAW
"""

from argparse import Namespace
from collections.abc import Sequence

from gesture_jax import cli, job
from gesture_jax.runtime import hosts, paths


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser("main", __doc__)
    parser.add_argument(
        "--workdir", required=True, help="a folder or gs:// URL for the results, report and model"
    )
    args = cli.parse_with_config(parser, argv)
    cli.keep_freed_memory()
    with job.running():
        _run(args)


def _run(args: Namespace) -> None:
    from gesture_jax.experiment.extractors.settings import load_any_settings
    from gesture_jax.experiment.run import run_experiment
    from gesture_jax.experiment.settings import Settings
    from gesture_jax.report.table import extractor_table, results_table

    cli.keep_compiled_programs()
    settings = load_any_settings(args.config, args.overrides)
    if isinstance(settings, Settings):
        table = results_table(run_experiment(settings, args.workdir))
    else:
        from gesture_jax.experiment.extractors.run import run_extractor

        table = extractor_table(run_extractor(settings, args.workdir))
    if hosts.is_first():
        workdir = paths.shown(paths.local(args.workdir))
        print(f"{table}\n\nReport: {workdir}/report.html\nModel:  {workdir}/model")


if __name__ == "__main__":
    cli.run(main)
