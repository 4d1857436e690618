"""The report's charts, each as an SVG document."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gesture_jax.report.table import Row

BLUE, GREEN, RED, GREY = "#2b6cb0", "#2f855a", "#c53030", "#8a94a3"
NAMED_CLASSES = 40  # an axis with more classes than this shows their numbers

_STYLE: Any = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "text.parse_math": False,
}


def svg(draw: Callable[..., Figure]) -> Callable[..., bytes]:
    @wraps(draw)
    def render(*args: Any) -> bytes:
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            draw(*args).savefig(document := io.BytesIO(), format="svg")
        return document.getvalue()

    return render


def _label_classes(axis: Axis, classes: Sequence[str], **style: Any) -> None:
    if len(classes) <= NAMED_CLASSES:
        names = [name if len(name) <= 24 else name[:23] + "…" for name in classes]
        axis.set_ticks(range(len(classes)), names, **style)
    else:
        ticks = range(0, len(classes), 10 * (1 + len(classes) // 300))
        axis.set_ticks(ticks, [str(tick + 1) for tick in ticks], **style)


@svg
def accuracies(rows: Sequence[Row]) -> Figure:
    figure = Figure(figsize=(8, 0.7 + 0.28 * len(rows)))
    axes = figure.subplots()
    for place, row in enumerate(rows):
        colour = {"streams": BLUE, "fusions": GREY, "fused": GREEN}[row.group]
        axes.plot(row.figures["top1_interval"], [place] * 2, color=colour, linewidth=2)
        axes.plot(row.figures["top1"], place, "o", color=colour)
    axes.set_yticks(range(len(rows)), [row.title for row in rows])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="top-1 accuracy, with its 95% interval")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", alpha=0.3)
    return figure


@svg
def curves(
    title: str, histories: Mapping[str, Sequence[Mapping[str, float]]], shown: str = "accuracy"
) -> Figure:
    figure = Figure(figsize=(5.2, 2.3))
    for axes, metric in zip(figure.subplots(1, 2), ("loss", shown), strict=True):
        for name, history in histories.items():
            axes.plot([row["step"] for row in history], [row[metric] for row in history], label=name, lw=1)
        axes.set(title=f"{title}: training {metric}", xlabel="step")
    if len(histories) <= 4:
        axes.legend(fontsize=7)
    return figure


@svg
def confusion_matrix(title: str, matrix: np.ndarray, classes: Sequence[str]) -> Figure:
    side = float(np.clip(2.4 + 0.17 * len(classes), 4, 11))
    figure = Figure(figsize=(side, side))
    axes = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    # The square root keeps rare confusions visible.
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    if len(classes) <= NAMED_CLASSES:
        for true, said in np.argwhere(matrix):
            colour = "white" if shares[true, said] > 0.35 else "black"
            axes.text(said, true, matrix[true, said], ha="center", va="center", color=colour, fontsize=7)
    _label_classes(axes.xaxis, classes, rotation=90, fontsize=8)
    _label_classes(axes.yaxis, classes, fontsize=8)
    axes.set(title=title, xlabel="predicted", ylabel="true")
    axes.spines[:].set_visible(True)
    return figure


def _class_bars(classes: Sequence[str], title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(float(np.clip(2 + 0.25 * len(classes), 5, 11)), 3))
    axes = figure.subplots()
    _label_classes(axes.xaxis, classes, rotation=90, fontsize=8)
    axes.set(title=title, xlim=(-0.7, len(classes) - 0.3))
    return figure, axes


@svg
def per_class(accuracy: Mapping[str, float], classes: Sequence[str]) -> Figure:
    figure, axes = _class_bars(classes, "fused top-1 accuracy")
    axes.bar(range(len(classes)), [accuracy.get(name, np.nan) for name in classes], color=BLUE)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


@svg
def changes(case: Mapping[str, Any], classes: Sequence[str]) -> Figure:
    figure, axes = _class_bars(classes, f"adding {case['added']} to {case['base']}")
    for name, sign, colour in (("fixed", 1, GREEN), ("broken", -1, RED)):
        counts = np.array(case[name])
        axes.bar(range(len(classes)), sign * counts, color=colour, label=f"{counts.sum()} {name}")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(lambda count, _: f"{abs(count):.0f}")
    axes.set(ylabel="clips", ylim=(-max(case["broken"]) - 1, max(case["fixed"]) + 1))
    figure.legend(loc="outside lower center", ncols=2)
    return figure
