"""The rows of the results table, and its form for a terminal."""

from typing import Any, NamedTuple


class Row(NamedTuple):
    group: str  # "streams", "fusions" or "fused"
    name: str
    figures: dict[str, Any]

    @property
    def title(self) -> str:
        return {"streams": "{}", "fusions": "fusion: {}", "fused": "fused ({})"}[self.group].format(self.name)


def rows(results: dict[str, Any]) -> list[Row]:
    listed = [Row(group, *item) for group in ("streams", "fusions") for item in results[group].items()]
    return [*listed, Row("fused", results["fused"]["method"], results["fused"])]


def heading(results: dict[str, Any]) -> str:
    dataset = results["dataset"] + (" (partial)" if results["partial"] else "")
    protocol = "" if results["protocol"] == "auto" else f", {results['protocol']}"
    return f"{dataset}{protocol}: {results['test_clips']} test clips"


def results_table(results: dict[str, Any]) -> str:
    folded = len(results["folds"]) > 1
    table = [["", "top-1", "95% interval", "top-5", "mean class", *["folds: mean, sd"] * folded]]
    for row in rows(results):
        figures = row.figures
        interval = "{:.1%} - {:.1%}".format(*figures["top1_interval"])
        cells = [f"{figures['top1']:.1%}", interval, f"{figures['top5']:.1%}", f"{figures['mean_class']:.1%}"]
        spread = [f"{figures['fold_mean']:.1%}, {figures['fold_std']:.1%}"] if folded else []
        table.append([row.title, *cells, *spread])
    split = [results["split"]] if "split" in results else []  # the first release's results lack it
    return _for_terminal(heading(results), table, split + results["notes"])


def _for_terminal(heading: str, table: list[list[str]], notes: list[str]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = [
        "   ".join([title.ljust(first), *map(str.rjust, cells, widths, strict=False)])
        for title, *cells in table
    ]
    return "\n".join([heading, "", *lines, "", *notes]).rstrip()


def extractor_heading(results: dict[str, Any]) -> str:
    dataset = results["dataset"] + (" (partial)" if results["partial"] else "")
    return f"{results['model']} on {dataset}, {results['protocol']}: {results['test_clips']} clips scored"


def extractor_notes(results: dict[str, Any]) -> list[str]:
    labels = {
        "model-labelled": ["The labels are the default extractor's, so this is agreement, not accuracy."],
        "synthetic": ["The clips are synthetic, so this says nothing about real recordings."],
    }
    scored = f"Scored on {results['scored_on']}. The baseline is {results['baseline']['method']}."
    return [scored, *labels.get(results["labels"], [])]


def extractor_rows(results: dict[str, Any]) -> list[list[str]]:
    """A header, then a row for each figure and for each part or joint."""
    columns = {results["network"]: results} | {
        key: results[key] for key in ("ridge", "baseline") if key in results
    }
    table = [["", *columns]]
    for name, value in results["baseline"].items():
        if isinstance(value, dict):
            groups = [column[name] for column in columns.values()]
            table += [[f"{name}: {key}", *(_figure(name, group[key]) for group in groups)] for key in value]
        elif name != "method":
            table.append([name, *(_figure(name, column.get(name)) for column in columns.values())])
    return table


def _figure(name: str, value: float | None) -> str:
    return "-" if value is None else format(value, ".1f" if name.endswith("_mm") else ".3f")


def extractor_table(results: dict[str, Any]) -> str:
    return _for_terminal(extractor_heading(results), extractor_rows(results), extractor_notes(results))
