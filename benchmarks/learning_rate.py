"""Which rate trains pretrained Inception-v3: paper 1's 0.1, or the 0.001 of the toolbox that it used?

A short run of `rgb` at `size=full` with smaller crops and batches, trained on UTD-MHAD subjects 1 and 3
and scored on 5 and 7.

python -m benchmarks.learning_rate RAW_UTD_MHAD
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from gesture_jax import cli
from gesture_jax.errors import UserError
from gesture_jax.evaluation.metrics import accuracy
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.unit import Context, Unit
from gesture_jax.training.progress import read_history
from gesture_jax.training.sharding import make_mesh

SHORT = {
    "modalities.rgb.size": "112",
    "modalities.rgb.crop_to_motion": "true",
    "streams.rgb.sampling.size": "96",
    "streams.rgb.sampling.test_crops": "1",
    "streams.rgb.train.batch_size": "8",
    "streams.rgb.train.passes": "1",
    "streams.rgb.train.steps": "200",
}


def main(source: str) -> None:
    cli.keep_freed_memory()
    for rate in ("0.1", "0.001"):
        overrides = SHORT | {"data.source": source, "streams.rgb.train.learning_rate": rate}
        settings = load_settings("utd_mhad:streams=rgb", overrides)
        dataset = settings.build()
        train, held = ([clip for clip in dataset.clips if clip.subject in side] for side in ((1, 3), (5, 7)))
        with tempfile.TemporaryDirectory() as folder:
            context = Context(settings, dataset, dataset.classes(train), make_mesh(), Path(folder))
            unit = Unit(context, "rgb", rate, train)
            try:
                scores = unit.scores("held", [clip.id for clip in held]).outputs["mean"]
            except UserError as error:
                print(f"rate {rate}: {error}", flush=True)
                continue
            loss = np.mean([row["loss"] for row in read_history(unit.folder)[-10:]])
            top1 = accuracy(scores, np.array(context.labels(held)))["top1"]
            print(f"rate {rate}: final training loss {loss:.2f}, top-1 {top1:.1%} of {len(held)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
