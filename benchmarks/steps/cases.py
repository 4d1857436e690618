"""The steps that are timed."""

from dataclasses import dataclass, field, replace
from typing import Any

import flax.linen as nn

from gesture_jax.models.registry import NETWORKS
from gesture_jax.training.schedule import Schedule

CLASSES = 27


@dataclass(frozen=True)
class Case:
    network: str
    shape: tuple[int, ...]  # of one clip
    batch_size: int
    cpu_batch_size: int
    optimizer: str
    clip_norm: float
    options: dict[str, Any] = field(default_factory=dict)

    def module(self, dtype: str) -> nn.Module:
        return NETWORKS[self.network](num_classes=CLASSES, dropout=0.0, dtype=dtype, **self.options)

    def schedule(self, cpu: bool) -> Schedule:
        return Schedule(
            optimizer=self.optimizer, decay="step", learning_rate=1e-4, epochs=1, weight_decay=5e-4,  # type: ignore[arg-type]
            batch_size=self.cpu_batch_size if cpu else self.batch_size, clip_norm=self.clip_norm,
        )  # fmt: skip


# As `recipe=paper` has them; on a CPU, one pass of the batch. Blocks that start at zero would hide a fault.
FULL = {
    "inception": Case("inception_v3", (3, 224, 224, 3), 128, 8, "sgd", 40, {"partial_bn": True}),
    "c3d": Case("c3d", (32, 112, 112, 1), 30, 3, "sgd", 40),
    "resnext": Case("resnext101", (16, 112, 112, 3), 16, 4, "adam", 0, {"initial_scale": 0.1}),
    "lstm": Case("lstm", (32, 51), 32, 32, "adam", 1),
}
SIZES = {
    "full": FULL,
    "small": {
        "inception": Case("inception_small", (3, 64, 64, 3), 16, 16, "adam", 5),
        "c3d": Case("c3d_small", (16, 48, 48, 1), 16, 16, "adam", 5),
        "resnext": Case("resnext_small", (16, 48, 48, 3), 16, 16, "adam", 5),
        "lstm": Case("lstm_small", (32, 51), 32, 32, "adam", 1),
    },
    "untuned": {  # no choice of formulation was made on these
        "inception": replace(FULL["inception"], shape=(2, 160, 160, 10), batch_size=48, cpu_batch_size=5),
        "c3d": replace(FULL["c3d"], shape=(16, 96, 96, 3), batch_size=20, cpu_batch_size=2),
        "resnext": replace(FULL["resnext"], shape=(24, 96, 96, 3), batch_size=12, cpu_batch_size=2),
        "lstm": replace(FULL["lstm"], shape=(50, 75), batch_size=48, cpu_batch_size=48),
    },
}
