"""The settings of an experiment that trains one extractor network."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, ClassVar

from annotated_types import Interval
from pydantic import ConfigDict, Field

from gesture_jax.data.dataset import Dataset
from gesture_jax.experiment.config import load_values
from gesture_jax.experiment.extractors.joints import JointsTask
from gesture_jax.experiment.extractors.lifting import LiftingTask
from gesture_jax.experiment.extractors.parts import PartsTask
from gesture_jax.experiment.settings import Data, Settings, parse_settings
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.labelled import Labelled
from gesture_jax.modalities.skeleton import Skeleton
from gesture_jax.recipes.stream import Dtype
from gesture_jax.runtime.limits import Count
from gesture_jax.training.schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class ExtractorSettings:
    __pydantic_config__: ClassVar = ConfigDict(extra="forbid", allow_inf_nan=False)

    data: Data
    labelled: Labelled
    skeleton: Skeleton
    extractor: Annotated[PartsTask | JointsTask | LiftingTask, Field(discriminator="model")]
    train: Schedule
    validate: bool = False  # scores on clips held out of training, and leaves the test clips alone
    seed: Annotated[int, Interval(ge=0, lt=2**31)] = 0
    dtype: Dtype = "auto"
    fsdp: Count = 1
    batch_scale: Count = 1
    profile: bool = False

    @property
    def deciding(self) -> dict[str, Any]:
        """The settings that decide the results. Those of the labels show in the data's digest."""
        values = asdict(self)
        values["data"] = {key: values["data"][key] for key in ("builder", "protocol")}
        values["skeleton"] = self.skeleton.settings
        del values["labelled"], values["fsdp"], values["profile"]
        del values["train"]["passes"], values["train"]["remat"]
        return values

    def build(self) -> Dataset:
        producers = Modalities(skeleton=self.skeleton, labelled=self.labelled)
        return self.data.build(producers, self.extractor.modalities)


def load_any_settings(config: str, overrides: Mapping[str, str]) -> Settings | ExtractorSettings:
    """As `load_settings`, for a config that trains streams or an extractor."""
    values = load_values(config, overrides)
    return parse_settings(ExtractorSettings, values) if "extractor" in values else Settings.parse(values)
