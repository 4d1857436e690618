"""The charts of a sweep's report. `trials` are the contents of their `trial.json`, best first."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from gesture_jax.report.figures import BLUE, GREEN, GREY, RED, svg

Trials = Sequence[Mapping[str, Any]]


def _log_ticks(axis: Any) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("{x:g}" if high < 3.5 * low else NullFormatter())


def _loss_axis(axes: Axes, losses: Sequence[float]) -> None:
    """Logarithmic where a few bad trials would squeeze the good ones together."""
    axes.set(ylabel="validation loss")
    if np.nanmax(losses) > 4 * np.nanmin(losses) > 0:
        axes.set(yscale="log")
        _log_ticks(axes.yaxis)


def _scatter(axes: Axes, trials: Trials, places: Sequence[Any]) -> None:
    """Each trial's loss at its place. Those without one are marked above the axes."""

    def having(state: str) -> tuple[list[Any], list[float]]:
        rows = [row for row, trial in enumerate(trials) if trial["state"] == state]
        return [places[row] for row in rows], [trials[row]["loss"] for row in rows]

    at, losses = having("complete")
    axes.plot(at, losses, "o", color=BLUE, markersize=4, label="complete")
    axes.plot(at[:1], losses[:1], "o", color=GREEN, markersize=7, label="best")
    for state, marker, colour in (("pruned", "v", GREY), ("failed", "x", RED)):
        if at := having(state)[0]:
            edge: Any = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(at, [1.04] * len(at), marker, color=colour, markersize=4, label=state, **edge)
    _loss_axis(axes, losses)


@svg
def progress(trials: Trials) -> Figure:
    figure = Figure(figsize=(5.2, 3))
    axes = figure.subplots()
    _scatter(axes, trials, [trial["number"] for trial in trials])
    numbers, losses = zip(
        *sorted((t["number"], t["loss"]) for t in trials if t["loss"] is not None), strict=True
    )
    axes.step(numbers, np.minimum.accumulate(losses), where="post", color=GREEN, linewidth=1)
    axes.set(xlabel="trial")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@svg
def checks(trials: Trials) -> Figure:
    figure = Figure(figsize=(5.2, 3))
    axes = figure.subplots()
    for rank, trial in reversed(list(enumerate(trials))):
        colour = GREEN if rank == 0 else {"complete": BLUE, "failed": RED}.get(trial["state"], GREY)
        axes.plot(
            list(trial["checks"]), list(trial["checks"].values()), ".-", color=colour, lw=0.7 if rank else 2
        )
    _loss_axis(axes, [loss for trial in trials for loss in trial["checks"].values()])
    axes.set(xlabel="check: four in the training of each network")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


@svg
def setting(trials: Trials, key: str, logarithmic: bool) -> Figure:
    figure = Figure(figsize=(2.7, 2.4))
    axes = figure.subplots()
    values = [trial["params"][key] for trial in trials]
    numeric = all(type(value) in (int, float) for value in values)
    _scatter(axes, trials, values if numeric else [str(value) for value in values])
    axes.set_xlabel(key.removeprefix("streams."), fontsize=8)
    if logarithmic:
        axes.set(xscale="log")
        _log_ticks(axes.xaxis)
    return figure
