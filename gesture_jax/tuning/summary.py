"""What a sweep tells its user: `trials.csv`, `report.html` and the command for the best trial."""

import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from gesture_jax.formats.table import to_csv
from gesture_jax.runtime import paths
from gesture_jax.tuning.records import Plan, SweepSpec, Trial, trial_folder
from gesture_jax.tuning.space import Range, as_overrides

OUTPUTS = TABLE, REPORT, BEST = "trials.csv", "report.html", "best.sh"


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """The complete trials, best first."""
    return sorted((trial for trial in trials if trial.state == "complete"), key=lambda trial: trial.loss or 0)


def command(workdir: Path, job: SweepSpec, trial: Trial) -> str:
    """It goes on in the trial's own folder: to the refit, the test clips and the model."""
    folder = paths.shown(trial_folder(workdir, trial.number))
    settings = [
        f"--config.{key}={text}" for key, text in (job.overrides | as_overrides(trial.params)).items()
    ]
    main = [sys.executable, "-m", "gesture_jax.main", f"--config={job.config}", f"--workdir={folder}"]
    return shlex.join([*main, *(f"--plugin={file}" for file in job.plugins), *settings])


def _result(trial: Trial) -> str:
    return f"validation loss {trial.loss:.3f}, top-1 {trial.top1:.1%}"


def _tally(trials: Sequence[Trial]) -> str:
    states = sorted(Counter(trial.state for trial in trials).items())
    return f"{len(trials)} trials: " + ", ".join(f"{count} {state}" for state, count in states)


def line(trial: Trial, trials: Sequence[Trial]) -> str:
    if trial.state != "complete":
        return f"Trial {trial.number} {trial.state}. {trial.reason}".strip()
    return f"Trial {trial.number}: {_result(trial)}" + ", the best so far" * (trial is ranked(trials)[0])


def closing_words(workdir: Path, job: SweepSpec, trials: Sequence[Trial]) -> str:
    best, name = ranked(trials)[0], paths.shown(workdir)
    return (
        f"{_tally(trials)}\nBest: trial {best.number}, {_result(best)}\n\n"
        f"Trials: {name}/{TABLE}\nReport: {name}/{REPORT}\n\n"
        f"To test the best trial and save its model:\n{command(workdir, job, best)}"
    )


def write_table(workdir: Path, plan: Plan, trials: Sequence[Trial]) -> None:
    streams = list(dict.fromkeys(name for trial in trials for name in trial.streams))
    header = ["trial", "state", "validation_loss", "validation_top1", *plan.space]
    header += [*(f"{name}_top1" for name in streams), "seconds", "reused", "reason"]
    rows = [
        [
            *(trial.number, trial.state, trial.loss, trial.top1),
            *(trial.params[key] for key in plan.space),
            *(trial.streams.get(name) for name in streams),
            *(round(trial.seconds, 1), "+".join(trial.reused), trial.reason),
        ]
        for trial in trials
    ]
    paths.write_text(workdir / TABLE, to_csv(header, rows))


def write_all(workdir: Path, plan: Plan, trials: Sequence[Trial]) -> None:
    from gesture_jax.report import sweep_figures  # Matplotlib is slow to import
    from gesture_jax.report.templates import template

    write_table(workdir, plan, trials)
    order = ranked(trials)
    best = command(workdir, plan.job, order[0]) if order else ""
    page = template("sweep.html").render(
        heading=plan.heading,
        notes=plan.notes,
        tally=_tally(trials),
        best=order[0] if order else None,
        baseline=next((trial for trial in order if trial.params == plan.start), None),
        command=best,
        figures=sweep_figures,
        logarithmic={key: isinstance(values, Range) and values.log for key, values in plan.space.items()},
        trials=[asdict(trial) for trial in (*order, *(t for t in trials if t.state != "complete"))],
    )
    paths.write_text(workdir / REPORT, page)
    if best:
        paths.write_text(workdir / BEST, f'cd {shlex.quote(str(Path.cwd()))} &&\n  exec {best} "$@"\n')
