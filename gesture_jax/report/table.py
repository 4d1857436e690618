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
    return f"{dataset}, {results['protocol']}: {results['test_clips']} test clips"


def results_table(results: dict[str, Any]) -> str:
    folded = len(results["folds"]) > 1
    table = [["", "top-1", "95% interval", "top-5", "mean class", *["folds: mean, sd"] * folded]]
    for row in rows(results):
        figures = row.figures
        interval = "{:.1%} - {:.1%}".format(*figures["top1_interval"])
        cells = [f"{figures['top1']:.1%}", interval, f"{figures['top5']:.1%}", f"{figures['mean_class']:.1%}"]
        spread = [f"{figures['fold_mean']:.1%}, {figures['fold_std']:.1%}"] if folded else []
        table.append([row.title, *cells, *spread])
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = ["   ".join([title.ljust(first), *map(str.rjust, cells, widths)]) for title, *cells in table]
    return "\n".join([heading(results), "", *lines, "", *results["notes"]]).rstrip()
