"""The Grain input pipelines: endless random batches for training, and one pass for scoring."""

from collections.abc import Iterator, Sequence
from typing import Any

import grain
import numpy as np
from joblib import cpu_count

from gesture_jax.data.records import Records
from gesture_jax.transforms.sampler import Sampler

Batch = dict[str, np.ndarray]

_BUFFER_BYTES = 256 * 2**20


def _prefetch(batches: grain.MapDataset, batch_bytes: int) -> Iterator[Any]:
    """Prepares batches in background threads, as many at a time as cores and the buffer allow."""
    ahead = int(np.clip(_BUFFER_BYTES // batch_bytes, 2, max(cpu_count(), 2)))
    threads = min(ahead, max(cpu_count() - 1, 1))
    iterator = iter(batches.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=ahead)))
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
    batches = dataset[first_step * batch_size :].batch(batch_size)
    return _prefetch(batches, batch_size * int(np.prod(sampler.shape)))


def scoring_batches(records: Records, sampler: Sampler, ids: Sequence[str], multiple: int) -> Iterator[Batch]:
    """Every clip's views, in order. Batches have one size, a multiple of `multiple`; `mask` marks padding."""
    blank = np.zeros_like(sampler.views(records[ids[0]]))
    batch_size = multiple * max(1, 32 // len(blank))

    def load(row: int) -> Batch:
        real = row < len(ids)
        return {"views": sampler.views(records[ids[row]]) if real else blank, "mask": np.array(real)}

    rows = grain.MapDataset.range(len(ids) + -len(ids) % batch_size)
    return _prefetch(rows.map(load).batch(batch_size), batch_size * blank.nbytes)
