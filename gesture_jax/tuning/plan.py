"""A worker's first task: check the job, build the dataset, and say what the trials will be judged on."""

from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.folds import validation_parts
from gesture_jax.experiment.run import make_folds
from gesture_jax.experiment.warm_start import check_networks
from gesture_jax.experiment.workdir import data_digest, deciding
from gesture_jax.tuning import sharing
from gesture_jax.tuning.records import Plan, SweepSpec
from gesture_jax.tuning.spaces import load_space


def make_plan(job: SweepSpec) -> Plan:
    space, start = load_space(job.config, job.overrides, job.space)
    given = load_settings(job.config, job.overrides)
    settings, listing = sharing.fitted(given, anew=True)
    unsuited = tuple(f"streams.{name}." for name in given.streams.keys() - settings.streams.keys())
    space = {key: values for key, values in space.items() if not key.startswith(unsuited)}
    if not space:
        raise UserError(f"The space {job.space} varies none of the streams {'+'.join(settings.streams)}.")
    check_networks(settings)
    dataset = sharing.dataset(settings, listing, anew=True)
    folds = make_folds(settings, dataset)
    fold = folds[0]
    parts = validation_parts(settings, fold.name, fold.train, fold.validation)
    clips = sum(len(held_out) for _, held_out in parts.values())
    if not clips:
        raise UserError("No class has a clip to spare for validation, so trials cannot be judged. Add clips.")
    notes = []
    if dataset.builder.SYNTHETIC:
        notes.append("The clips are synthetic. These figures say nothing about real recordings.")
    if dataset.partial:
        notes.append(f"This copy is partial: it has {dataset.size} of {dataset.full_size} clips.")
    if len(folds) > 1:
        notes.append(
            f"The protocol has {len(folds)} test folds, and trials use the training clips of {fold.name}. "
            f"The other folds test on those, so only the test accuracy of {fold.name} is unbiased."
        )
    return Plan(
        job=job,
        space=space,
        start={key: start[key] for key in space},
        seed=settings.seed,
        settings=deciding(given) | {"the data": data_digest(dataset, folds, dataset.all_classes)},
        heading=f"Sweep of {'+'.join(settings.streams)} on {dataset.builder.name}: {clips} validation clips",
        notes=notes,
    )
