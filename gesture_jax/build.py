"""Builds the modalities that a config's streams need, without training. Running it again resumes."""

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from gesture_jax import cli, job
from gesture_jax.errors import UserError
from gesture_jax.runtime import hosts, paths


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser("build", __doc__)
    parser.add_argument("--json", action="store_true", help="print the clips, classes and notes as JSON")
    args = cli.parse_with_config(parser, argv)
    with job.running():
        _run(args)


def _run(args: Namespace) -> None:
    from gesture_jax.experiment.extractors.settings import load_any_settings
    from gesture_jax.experiment.fitting import fit_settings
    from gesture_jax.experiment.overview import class_counts, data_notes, overview
    from gesture_jax.experiment.run import make_folds
    from gesture_jax.experiment.settings import Settings
    from gesture_jax.experiment.split import Split

    cli.keep_compiled_programs()
    settings = load_any_settings(args.config, args.overrides)
    if isinstance(settings, Settings):
        listing = settings.data.list_clips()
        settings = fit_settings(settings, listing.clips)
        dataset = settings.build(listing)
    else:
        dataset = settings.build()
    if not hosts.is_first():
        return
    split, obstacles = None, []
    try:
        split = Split.of(dataset, make_folds(settings, dataset)) if isinstance(settings, Settings) else None
    except UserError as error:  # the build is still good
        obstacles.append(f"Training cannot start. {error}")
    notes = data_notes(dataset, split) + obstacles
    if args.json:
        classes = class_counts(dataset, split)
        print(
            json.dumps(
                {"clips": dataset.size, "skipped": dataset.skipped, "classes": classes, "notes": notes}
            )
        )
        return
    print("\n".join([overview(dataset, split), *(f"Note: {note}" for note in notes)]))
    for modality, built in dataset.built.items():
        print(f"{modality}: {paths.shown(Path(built.data_dir, modality))}")


if __name__ == "__main__":
    cli.run(main)
