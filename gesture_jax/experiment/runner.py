"""The stages of every run, of classifiers and extractors alike. Each goes on from what it finds on disk.

All hosts call these functions together.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from jax.sharding import Mesh

from gesture_jax.data.dataset import Dataset
from gesture_jax.experiment import workdir as workdirs
from gesture_jax.experiment.outputs import are_current, mark_current
from gesture_jax.experiment.split import Split
from gesture_jax.runtime import hosts
from gesture_jax.training.sharding import make_mesh


class Workspace(NamedTuple):
    workdir: Path
    mesh: Mesh
    dataset: Dataset
    split: Split


class Experiment(ABC):
    """What a run trains, and how it is judged."""

    settings: Any

    @property
    @abstractmethod
    def outputs(self) -> Collection[str]:
        """The files that a finished run has, results.json among them."""

    @property
    @abstractmethod
    def deciding(self) -> Any:
        """The settings that decide the results, as `workdir.deciding` takes them."""

    def fitted(self, record: dict[str, Any] | None) -> Self:
        """With the settings that depend on the data filled in. `record` is the directory's, if it has one."""
        return self

    @abstractmethod
    def check_networks(self) -> None:
        """Tries the networks and their starting weights before the build, which may take hours."""

    @abstractmethod
    def build(self) -> tuple[Dataset, Split]: ...

    @abstractmethod
    def complete(self, workspace: Workspace) -> None:
        """Trains and scores what is left, and has the first host write the outputs."""


@contextmanager
def opened[E: Experiment](experiment: E, location: str | Path) -> Iterator[tuple[E, Workspace]]:
    """Checks the settings, builds the dataset, and holds the work directory."""
    workdir = workdirs.locate(location)
    record, mesh = (
        hosts.from_first(lambda: workdirs.read_record(workdir)),
        make_mesh(experiment.settings.fsdp),
    )
    experiment = experiment.fitted(record)
    hosts.from_first(
        lambda: workdirs.check(workdir, experiment.deciding) if record else experiment.check_networks()
    )
    dataset, split = experiment.build()
    with workdirs.claim(workdir, experiment.deciding, dataset, split, experiment.outputs) as split:
        yield experiment, Workspace(workdir, mesh, dataset, split)


def run(experiment: Experiment, location: str | Path) -> dict[str, Any]:
    """Runs whatever is left to do, and returns the content of results.json."""
    with opened(experiment, location) as (fitted, workspace):
        state = workspace.workdir, fitted.outputs, workspace.dataset
        if not hosts.from_first(lambda: are_current(*state)):
            fitted.complete(workspace)
            hosts.from_first(lambda: mark_current(*state))
        return hosts.from_first(lambda: json.loads((workspace.workdir / "results.json").read_bytes()))
