"""Builds the modalities that a config's streams need, without training. Running it again resumes."""

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from gesture_jax import cli, job
from gesture_jax.runtime import hosts, paths


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser("build", __doc__)
    parser.add_argument("--json", action="store_true", help="print the clip count and skipped clips as JSON")
    args = cli.parse_with_config(parser, argv)
    with job.running():
        _run(args)


def _run(args: Namespace) -> None:
    from gesture_jax.experiment.extractors.settings import load_any_settings

    cli.keep_compiled_programs()
    dataset = load_any_settings(args.config, args.overrides).build()
    if not hosts.is_first():
        return
    if args.json:
        print(json.dumps({"clips": dataset.size, "skipped": dataset.skipped}))
        return
    partial = " (partial)" if dataset.partial else ""
    print(f"{dataset.builder.name}{partial}: {dataset.size} clips, {len(dataset.skipped)} skipped")
    for modality, built in dataset.built.items():
        print(f"{modality}: {paths.shown(Path(built.data_dir))}")


if __name__ == "__main__":
    cli.run(main)
