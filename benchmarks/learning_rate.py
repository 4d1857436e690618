"""Which rate trains pretrained Inception-v3: paper 1's 0.1, or the 0.001 of the toolbox that it used?

A short run of `rgb` at `size=full`, with smaller crops and batches. Gestures take single frames far longer
to learn, so the task is one that any working rate fits: telling UTD-MHAD's four training subjects apart.

python -m benchmarks.learning_rate RAW_UTD_MHAD
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from gesture_jax import cli
from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.unit import Context, StreamTraining
from gesture_jax.training.progress import read_history
from gesture_jax.training.sharding import make_mesh

SUBJECTS = ("1", "3", "5", "7")
SHORT = {
    "modalities.rgb.size": "112",
    "modalities.rgb.crop_to_motion": "true",
    "streams.rgb.sampling.size": "96",
    "streams.rgb.train.batch_size": "8",
    "streams.rgb.train.passes": "1",
    "streams.rgb.train.steps": "100",
}


def main(source: str) -> None:
    cli.keep_freed_memory()
    cli.keep_compiled_programs()
    for rate in ("0.1", "0.001"):
        overrides = SHORT | {"data.source": source, "streams.rgb.train.learning_rate": rate}
        settings = load_settings("utd_mhad:streams=rgb", overrides)
        dataset = settings.build()
        clips = [replace(c, label=str(c.subject)) for c in dataset.clips if str(c.subject) in SUBJECTS]
        with tempfile.TemporaryDirectory() as folder:
            unit = StreamTraining(
                Context(settings, dataset, SUBJECTS, make_mesh(), Path(folder)), "rgb", rate, clips
            )
            try:
                unit.variables()
            except UserError as error:
                print(f"rate {rate}: {error}", flush=True)
                continue
            losses = [row["loss"] for row in read_history(unit.folder)]
            print(f"rate {rate}: loss from {np.mean(losses[:10]):.2f} to {np.mean(losses[-10:]):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
