"""Runs a Numba function inside a JAX program, on XLA's own threads and without the GIL.

It speaks XLA's foreign function interface, which jaxlib defines in `include/xla/ffi/api/c_api.h`.
"""

import ctypes
import re
import threading
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import jax
import llvmlite.binding
import numpy as np
from numba import float32, int64
from numba.types import CPointer

from gesture_jax.models.convolution import Sizes
from gesture_jax.models.cpu.compiling import compile_to_address, keep_for_good
from gesture_jax.models.cpu.memory import address_of, call, fetch_add, helper, skip, words
from gesture_jax.runtime import cores

MAJOR, MINOR = 0, 4  # the version that this file was written for; later minor versions only add fields

# Where the header's fields lie in their structures, in words of 8 bytes.
FRAME_EXTENSION, FRAME_API, FRAME_CONTEXT, FRAME_ARGS, FRAME_RESULTS, FRAME_FUTURE = 1, 2, 3, 5, 10, 21
LIST_SIZE, LIST_ITEMS, BUFFER_DATA, EXTENSION_METADATA, METADATA_VERSION = 2, 4, 3, 3, 3
API_SCHEDULE, API_NEW_FUTURE, API_FINISH = 17, 19, 20

# A job's state is the last result of its call, so it lasts until every thread has left.
_NEXT, _JOINED, _LEFT, _API, _FUTURE, _REQUEST, _BUFFERS, _SCRATCH = 0, 1, 2, 3, 4, 5, 16, 32
_KERNEL, _ITEMS, _THREADS, _SCRATCH_WORDS, _TABLES, _NUMBERS = range(6)  # the call's first argument

ITEM_WORK = 2**17  # operations on vectors; less does not pay for waking a thread

_TARGET = "gesture_jax_kernel"
_addresses = (ctypes.c_int64 * 16)()  # of `_work`, and then of each kernel
_compiling = threading.Lock()
_WORDS = CPointer(int64)
_SIGNATURE = int64, int64, _WORDS, CPointer(_WORDS), CPointer(CPointer(float32)), _WORDS


@helper
def _ask(job: int, function: int, fields: tuple[int, int, int]) -> int:
    """Calls XLA with a request of up to three fields. Returns its error, or 0."""
    request = skip(words(job), _REQUEST)
    request[0], request[1] = 40, 0  # its size, and no extension
    request[2], request[3], request[4] = fields
    return call(words(words(job)[_API])[function], (job + 8 * _REQUEST,))


def _work(job: int) -> int:
    """Takes items until none is left. The last thread to leave tells XLA."""
    state = words(job)
    plan = words(state[_BUFFERS])
    kernel, threads = words(address_of(_TARGET))[plan[_KERNEL]], plan[_THREADS]
    numbers, tables = state[_BUFFERS] + 8 * _NUMBERS, job + 8 * (_BUFFERS + 1)
    scratch = job + 8 * (_SCRATCH + plan[_SCRATCH_WORDS] * fetch_add(skip(state, _JOINED), 1))
    item = fetch_add(skip(state, _NEXT), 1)
    while item < plan[_ITEMS]:
        call(kernel, (item, plan[_ITEMS], numbers, tables, tables + 8 * plan[_TABLES], scratch))
        item = fetch_add(skip(state, _NEXT), 1)
    if threads > 1 and fetch_add(skip(state, _LEFT), 1) == threads - 1:
        _ask(job, API_FINISH, (state[_FUTURE], 0, 0))
    return 0


@helper
def _buffer(items: Any, index: int) -> int:
    return words(words(items[LIST_ITEMS])[index])[BUFFER_DATA]


def _handle(address: int) -> int:
    frame = words(address)
    if frame[FRAME_EXTENSION]:  # XLA asks for our version, and refuses one that it no longer supports
        metadata = words(words(frame[FRAME_EXTENSION])[EXTENSION_METADATA])
        metadata[METADATA_VERSION] = MAJOR | MINOR << 32
        return 0
    args, results = skip(frame, FRAME_ARGS), skip(frame, FRAME_RESULTS)
    job = _buffer(results, results[LIST_SIZE] - 1)
    state = words(job)
    state[_NEXT], state[_JOINED], state[_LEFT], state[_API] = 0, 0, 0, frame[FRAME_API]
    for index in range(args[LIST_SIZE]):
        state[_BUFFERS + index] = _buffer(args, index)
    for index in range(results[LIST_SIZE] - 1):
        state[_BUFFERS + args[LIST_SIZE] + index] = _buffer(results, index)
    work, others = words(address_of(_TARGET))[0], words(state[_BUFFERS])[_THREADS] - 1
    if others:
        _ask(job, API_NEW_FUTURE, (0, 0, 0))
        frame[FRAME_FUTURE] = state[_FUTURE] = state[_REQUEST + 2]
    for _ in range(others):
        if _ask(job, API_SCHEDULE, (frame[FRAME_CONTEXT], work, job)):  # there is no pool of threads
            call(work, (job,))
    return call(work, (job,))


def check_version() -> None:
    """Comes before any call from XLA, since even its question about our version depends on the layout."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text("utf-8")
    major, minor = map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header))
    if major != MAJOR or minor < MINOR:
        raise RuntimeError(f"they were written for XLA's FFI {MAJOR}.{MINOR}, and jaxlib has {major}.{minor}")


def _as_words(numbers: Any) -> np.ndarray:
    """JAX would cut them to 32 bits."""
    return np.ascontiguousarray(numbers, np.int64).reshape(-1).view(np.int32)


def _start(
    kernel: int,
    arrays: Sequence[Any],
    results: Sequence[jax.ShapeDtypeStruct],
    items: int,
    numbers: Sequence[int] = (),
    tables: Sequence[Any] = (),
    scratch: int = 0,
    **options: Any,
) -> Sequence[jax.Array]:
    """Adds a job to the program that is being traced."""
    assert 1 + len(tables) + len(arrays) + len(results) <= _SCRATCH - _BUFFERS
    with _compiling:
        if not _addresses[0]:
            keep_for_good(_addresses)
            llvmlite.binding.add_symbol(_TARGET, ctypes.addressof(_addresses))
            handler = jax.ffi.pycapsule(compile_to_address(_handle, [int64]))
            jax.ffi.register_ffi_target(_TARGET, handler, platform="cpu")
            _addresses[0] = compile_to_address(_work, [int64])
    threads, scratch_words = max(1, min(items, cores.usable_cores())), scratch + -scratch % 8
    job = jax.ShapeDtypeStruct((2 * (_SCRATCH + threads * scratch_words),), np.int32)
    plan = [kernel, items, threads, scratch_words, len(tables), *numbers]
    run = jax.ffi.ffi_call(_TARGET, [*results, job], vmap_method="sequential", **options)
    return run(*map(_as_words, [plan, *tables]), *arrays)[:-1]


def item_count(work: int) -> int:
    """Into how many items to cut a job of so many operations on vectors: a few for each core."""
    return max(1, min(4 * cores.usable_cores(), work // ITEM_WORK))


def add_up(parts: jax.Array) -> jax.Array:
    """Sums the items' own results. XLA reduces a short first axis slowly."""
    return parts.sum(axis=0) if len(parts) > 8 else sum(parts[1:], parts[0])


@helper
def share(size: int, index: int, shares: int) -> tuple[int, int]:
    """The start and the end of one of so many even shares."""
    return size * index // shares, size * (index + 1) // shares


@jax.custom_vjp
def opaque(x: jax.Array) -> jax.Array:
    """The same array and gradient, through an empty job. For a CPU, XLA fuses across its own barrier."""
    return _start(0, [x], [jax.ShapeDtypeStruct(x.shape, x.dtype)], items=0, input_output_aliases={1: 0})[0]


opaque.defvjp(lambda x: (opaque(x), None), lambda _, dy: (opaque(dy),))


class Kernel:
    """Wraps `function(item, items, numbers, tables, arrays, scratch)`, which does one item and returns 0.

    The last four are pointers. Tables and the thread's own scratch hold words, and arrays hold floats.
    """

    _indices = count(1)

    def __init__(self, function: Callable[..., int]) -> None:
        self.function, self.index = function, next(self._indices)

    def __call__(self, *arrays: Any, shapes: Sequence[Sizes], **job: Any) -> Sequence[jax.Array]:
        """Gives new arrays of `shapes`, which the function finds after the others. `job` goes to `_start`."""
        assert all(array.dtype == np.float32 for array in arrays)
        with _compiling:
            _addresses[self.index] = _addresses[self.index] or compile_to_address(self.function, _SIGNATURE)
        return _start(
            self.index, arrays, [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes], **job
        )
