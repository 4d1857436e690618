"""The Grain input pipelines: endless random batches for training, and one pass for scoring."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import grain
import numpy as np
from joblib import cpu_count

from gesture_jax.data.records import Records
from gesture_jax.transforms.sampler import Sampler

Batch = dict[str, np.ndarray]
T = TypeVar("T")

_ENDLESS = 2**48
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


def random_batches(
    examples: Sequence[T],
    make: Callable[[T, np.random.Generator], Batch],
    example_bytes: int,
    seed: int,
    batch_size: int,
    first_step: int,
    rows: Sequence[int] = (),
) -> Iterator[Batch]:
    """Endless batches, each a function of the seed and its step alone. A host may ask for some `rows`."""
    stream = grain.MapDataset.source(examples).seed(seed).shuffle().repeat().random_map(make)
    rows = rows or range(batch_size)

    def load(position: int) -> Any:
        step, row = divmod(position, len(rows))
        return stream[(first_step + step) * batch_size + rows[row]]

    return _batches(grain.MapDataset.range(_ENDLESS).map(load), len(rows), example_bytes)


def training_batches(
    records: Records,
    sampler: Sampler,
    examples: Sequence[tuple[str, int]],
    seed: int,
    batch_size: int,
    first_step: int,
    rows: Sequence[int] = (),
) -> Iterator[Batch]:
    """`random_batches` of (clip id, label) `examples`."""

    def make(example: tuple[str, int], rng: np.random.Generator) -> Batch:
        return sampler.example(records[example[0]], example[1], rng)

    return random_batches(examples, make, int(np.prod(sampler.shape)), seed, batch_size, first_step, rows)


def scoring_batches(
    records: Records,
    sampler: Sampler,
    ids: Sequence[str],
    devices: int,
    views: int,
    share: Callable[[int], Sequence[int]] = range,
) -> Iterator[np.ndarray]:
    """Every clip's views in order, about `views` or one clip for each device; blanks fill the last batch.

    From the batch size, `share` gives the rows that this host reads.
    """
    blank = np.zeros_like(sampler.views(records[ids[0]]))
    batch_size = devices * max(1, views // len(blank))
    rows = share(batch_size)

    def load(clip: int) -> np.ndarray:
        return sampler.views(records[ids[clip]]) if clip < len(ids) else blank

    clips = [start + row for start in range(0, len(ids), batch_size) for row in rows]
    return _batches(grain.MapDataset.source(clips).map(load), len(rows), blank.nbytes)
