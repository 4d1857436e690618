"""Where shards are written: on this machine's cores, or by Apache Beam."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from gesture_jax.data.pool import produce, produce_one
from gesture_jax.data.shards import ShardTask
from gesture_jax.errors import UserError
from gesture_jax.modalities.producer import Producer
from gesture_jax.runtime import hosts

Runner = Callable[[Producer, Sequence[ShardTask]], None]


def run_locally(producer: Producer, jobs: Sequence[ShardTask]) -> None:
    title, total = f"building {', '.join(producer.codecs)}", sum(len(job.clips) for job in jobs)
    with (
        closing(produce(producer, [clip for job in jobs for clip in job.fresh])) as outcomes,
        hosts.progress_bar(desc=title, total=total, unit="clip") as bar,
    ):
        for job in jobs:
            job.write(outcomes, bar.update)


def _write(job: ShardTask, producer: Producer) -> None:
    job.write(produce_one(producer, clip) for clip in job.fresh)


@dataclass(frozen=True)
class Beam:
    """Each worker writes whole shards, and must see the source files and `data.dir` at the same paths."""

    runner: str
    options: str = ""  # as on Beam's command line

    def __call__(self, producer: Producer, jobs: Sequence[ShardTask]) -> None:
        try:
            import apache_beam as beam
            from apache_beam.options.pipeline_options import PipelineOptions
        except ImportError as error:
            raise UserError("data.beam_runner needs Apache Beam: pip install 'gesture-jax[beam]'") from error
        try:
            pipeline = beam.Pipeline(self.runner, PipelineOptions(shlex.split(self.options)))
        except (ValueError, ImportError) as error:
            raise UserError(f"Check data.beam_runner and data.beam_options. Beam says: {error}") from error
        with pipeline:
            pipeline | beam.Create(jobs) | beam.Map(_write, producer)
