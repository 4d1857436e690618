"""The Grain input pipelines: endless random batches for training, and one pass for scoring."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import cv2
import grain
import numpy as np

from gesture_jax.data.records import Records
from gesture_jax.runtime.cores import usable_cores
from gesture_jax.transforms.sampler import Draft, Sampler

Batch = dict[str, np.ndarray]
Collate = Callable[[Sequence[Any]], Batch] | None  # makes a batch of examples; by default, stacks them

_ENDLESS = 2**48
_MOST_THREADS = 32
_BUFFER_BYTES = 2**30
_THREADED_BYTES = 2**14  # smaller examples are all Python, and threads would only fight over the GIL


class _Epochs[T]:
    """The examples over and over, in a new order each time.

    Grain's own shuffle takes longer for each example the fewer there are: 0.3 ms with 80.
    """

    def __init__(self, examples: Sequence[T], seed: int) -> None:
        self._examples = examples
        self._order = lru_cache(4)(
            lambda epoch: np.random.default_rng([seed, epoch]).permutation(len(examples))
        )

    def __len__(self) -> int:
        return _ENDLESS

    def __getitem__(self, position: int) -> T:
        epoch, place = divmod(position, len(self._examples))
        return self._examples[self._order(epoch)[place]]


def _batches(
    examples: grain.MapDataset, batch_size: int, example_bytes: int, collate: Collate = None
) -> Iterator[Any]:
    """Prepares examples on all cores but the trainer's, and keeps two batches ready."""
    threads = min(usable_cores() - 1, _MOST_THREADS, max(_BUFFER_BYTES // example_bytes, 2))
    # The thread that makes the batches can be the only one.
    pool = threads if threads > 1 and example_bytes > _THREADED_BYTES else 0
    cv2.setNumThreads(1)  # OpenCV's own threads cost more than they save on frames this small
    batches = examples.to_iter_dataset(grain.ReadOptions(pool, prefetch_buffer_size=pool))
    batches = batches.batch(batch_size, batch_fn=collate)
    iterator = iter(grain.experimental.ThreadPrefetchIterDataset(batches, prefetch_buffer_size=2))
    try:
        yield from iterator
    finally:
        iterator.close()


def random_batches[T](
    examples: Sequence[T],
    make: Callable[[T, np.random.Generator], Any],
    example_bytes: int,
    seed: int,
    batch_size: int,
    first_step: int,
    rows: Sequence[int] = (),
    collate: Collate = None,
) -> Iterator[Batch]:
    """Endless batches, each a function of the seed and its step alone. A host may ask for some `rows`."""
    stream = grain.MapDataset.source(_Epochs(examples, seed)).seed(seed).random_map(make)
    rows = rows or range(batch_size)

    def load(position: int) -> Any:
        step, row = divmod(position, len(rows))
        return stream[(first_step + step) * batch_size + rows[row]]

    return _batches(grain.MapDataset.range(_ENDLESS).map(load), len(rows), example_bytes, collate)


def repeats[T](labels: Iterable[T]) -> dict[T, int]:
    """How often an epoch must show each clip of a class, for all classes to weigh about the same.

    That is once for every class with more than half as many clips as the largest.
    """
    counts = Counter(labels)
    largest = max(counts.values(), default=0)
    return {label: largest // count for label, count in counts.items()}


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

    def make(example: tuple[str, int], rng: np.random.Generator) -> Draft:
        return sampler.draft(records[example[0]], example[1], rng)

    size = int(np.prod(sampler.shape))
    return random_batches(examples, make, size, seed, batch_size, first_step, rows, sampler.batch)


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
