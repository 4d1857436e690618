"""Puts `report.html` together: one page that needs no other file."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from gesture_jax.data.dataset import Dataset
from gesture_jax.evaluation.metrics import confusion, top_classes
from gesture_jax.evaluation.predictions import Predictions
from gesture_jax.evaluation.scoring import scored
from gesture_jax.formats.encoding import JPEG
from gesture_jax.report import figures, table
from gesture_jax.report.pictures import Gallery
from gesture_jax.report.templates import template
from gesture_jax.transforms.modality import Picture

log = logging.getLogger(__name__)

EXAMPLES = 8
CONFUSIONS = 10
MOST_PICTURED = 300  # wrong clips; any others are listed by name


def _spread(rows: np.ndarray, count: int) -> list[int]:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)].tolist()


def _example_rows(correct: np.ndarray) -> list[int]:
    """Clips from all over the test set; up to half of them are errors."""
    wrong = _spread(np.flatnonzero(~correct), EXAMPLES // 2)
    return _spread(np.flatnonzero(correct), EXAMPLES - len(wrong)) + wrong


def _commonest_confusions(matrix: np.ndarray) -> list[tuple[int, int, int]]:
    errors = [(true, said, matrix[true, said]) for true, said in np.argwhere(matrix) if true != said]
    return sorted(errors, key=lambda error: -error[2])[:CONFUSIONS]


def stream_confusions(predictions: Predictions, labels: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """Each stream's confusion matrix, over the clips that it scored."""
    return {
        name: confusion(scores[scored(scores)].argmax(axis=1), labels[scored(scores)], classes)
        for name, scores in predictions.streams.items()
    }


def _examples(
    gallery: Gallery,
    predictions: Predictions,
    labels: np.ndarray,
    rows: Sequence[int],
    classes: Sequence[str],
) -> list[dict[str, Any]]:
    fused = predictions.fused
    return [
        {
            "id": predictions.ids[row],
            "label": classes[labels[row]],
            "strip": JPEG.encode(gallery.strip(predictions.ids[row])),
            "top": [(classes[i], softmax(fused[row])[i]) for i in top_classes(fused[[row]], 3)[0]],
        }
        for row in rows
    ]


def render_report(
    results: dict[str, Any],
    predictions: Predictions,
    labels: np.ndarray,
    histories: Mapping[str, Mapping[str, Any]],
    dataset: Dataset,
) -> str:
    """`histories` are by stream, then by unit. For a user's own clips, the page leads with the errors."""
    classes, own, gallery = results["classes"], not dataset.builder.is_benchmark(), Gallery(dataset)
    said = predictions.fused.argmax(axis=1)
    matrix = confusion(said, labels, len(classes))
    pictured = results["wrong"][:MOST_PICTURED] if own else []
    if pictured:
        log.info("Drawing %d wrong clip(s) for the report", len(pictured))
    examples = (
        _spread(np.flatnonzero(said == labels), EXAMPLES // 2) if own else _example_rows(said == labels)
    )
    return template("report.html").render(
        **results,
        own=own,
        heading=table.heading(results),
        rows=table.rows(results),
        figures=figures,
        histories=histories,
        matrix=matrix,
        matrices=stream_confusions(predictions, labels, len(classes)),
        confusions=_commonest_confusions(matrix),
        pictures={clip["id"]: gallery.views(clip["id"]) for clip in pictured},
        examples=_examples(gallery, predictions, labels, examples, classes),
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
