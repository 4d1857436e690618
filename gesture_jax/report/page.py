"""Puts `report.html` together: one page that needs no other file."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from gesture_jax.evaluation.metrics import confusion, top_classes
from gesture_jax.evaluation.predictions import Predictions
from gesture_jax.formats.encoding import JPEG
from gesture_jax.report import figures, table
from gesture_jax.report.pictures import film_strip
from gesture_jax.report.templates import template
from gesture_jax.transforms.modality import Modality, Picture
from gesture_jax.transforms.sampling import Frames

EXAMPLES = 8
CONFUSIONS = 10


def _spread(rows: np.ndarray, count: int) -> list[int]:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)].tolist()


def _example_rows(correct: np.ndarray) -> list[int]:
    """Clips from all over the test set; up to half of them are errors."""
    wrong = _spread(np.flatnonzero(~correct), EXAMPLES // 2)
    return _spread(np.flatnonzero(correct), EXAMPLES - len(wrong)) + wrong


def _commonest_confusions(matrix: np.ndarray) -> list[tuple[int, int, int]]:
    errors = [(true, said, matrix[true, said]) for true, said in np.argwhere(matrix) if true != said]
    return sorted(errors, key=lambda error: -error[2])[:CONFUSIONS]


def render_report(
    results: dict[str, Any],
    predictions: Predictions,
    labels: np.ndarray,
    histories: Mapping[str, Mapping[str, Any]],
    content: Modality,
    frames_of: Callable[[str], Frames | None],
) -> str:
    """`histories` are by stream, then by unit. `frames_of` gives a clip's frames, which hold `content`."""
    classes, fused = results["classes"], predictions.fused
    matrices = {
        name: confusion(scores.argmax(axis=1), labels, len(classes))
        for name, scores in {"fused": fused, **predictions.streams}.items()
    }
    examples = [
        {
            "id": predictions.ids[row],
            "label": classes[labels[row]],
            "strip": JPEG.encode(film_strip(frames, content, 5, 96)),
            "top": [(classes[i], softmax(fused[row])[i]) for i in top_classes(fused[[row]], 3)[0]],
        }
        for row in _example_rows(fused.argmax(axis=1) == labels)
        if (frames := frames_of(predictions.ids[row])) is not None
    ]
    return template("report.html").render(
        **results,
        heading=table.heading(results),
        rows=table.rows(results),
        figures=figures,
        histories=histories,
        matrices=matrices,
        confusions=_commonest_confusions(matrices["fused"]),
        examples=examples,
    )


def render_extractor_report(
    results: dict[str, Any], history: Sequence[Mapping[str, float]], pictures: Mapping[str, Picture]
) -> str:
    """The page for one of the extractors' networks. `pictures` are by clip."""
    model = results["model"]
    metric = {"refinenet": "soft_iou", "hourglass": "error_px", "pose3d": "error_mm"}[model]
    return template("extractor.html").render(
        **results,
        heading=table.extractor_heading(results),
        notes=table.extractor_notes(results),
        rows=table.extractor_rows(results),
        curves=figures.curves(model, {results["network"]: history}, metric),
        pictures={name: JPEG.encode(picture) for name, picture in pictures.items()},
    )
