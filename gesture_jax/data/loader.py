"""The Grain input pipelines: endless random batches for training, and one pass for scoring."""

from collections.abc import Iterator, Sequence
from typing import Any

import grain
import numpy as np
from joblib import cpu_count

from gesture_jax.data.records import Records
from gesture_jax.transforms.sampler import Sampler

Batch = dict[str, np.ndarray]

_MOST_THREADS = 32
_BUFFER_BYTES = 2**30


def _batches(examples: grain.MapDataset, batch_size: int, example_bytes: int) -> Iterator[Any]:
    """Prepares examples on all cores but the trainer's, and keeps two batches ready."""
    threads = min(cpu_count() - 1, _MOST_THREADS, max(_BUFFER_BYTES // example_bytes, 2))
    pool = threads if threads > 1 else 0  # the thread that makes the batches can be the only one
    batches = examples.to_iter_dataset(grain.ReadOptions(pool, prefetch_buffer_size=pool)).batch(batch_size)
    iterator = iter(grain.experimental.ThreadPrefetchIterDataset(batches, prefetch_buffer_size=2))
    try:
        yield from iterator
    finally:
        iterator.close()


def training_batches(
    records: Records,
    sampler: Sampler,
    examples: Sequence[tuple[str, int]],
    seed: int,
    batch_size: int,
    first_step: int,
) -> Iterator[Batch]:
    """Batches of (clip id, label) `examples`. Each is a function of the seed and its step alone."""
    dataset = (
        grain.MapDataset.source(examples)
        .seed(seed)
        .shuffle()
        .repeat()
        .random_map(lambda example, rng: sampler.example(records[example[0]], example[1], rng))
    )
    return _batches(dataset[first_step * batch_size :], batch_size, int(np.prod(sampler.shape)))


def scoring_batches(
    records: Records, sampler: Sampler, ids: Sequence[str], devices: int, views: int
) -> Iterator[Batch]:
    """Every clip's views in order, about `views` or one clip for each device. `mask` marks padding."""
    blank = np.zeros_like(sampler.views(records[ids[0]]))
    batch_size = devices * max(1, views // len(blank))

    def load(row: int) -> Batch:
        real = row < len(ids)
        return {"views": sampler.views(records[ids[row]]) if real else blank, "mask": np.array(real)}

    rows = grain.MapDataset.range(len(ids) + -len(ids) % batch_size)
    return _batches(rows.map(load), batch_size, blank.nbytes)
