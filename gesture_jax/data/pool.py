"""Runs a producer over clips on all cores, in order and in bounded memory."""

import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import cloudpickle
import cv2
from joblib.externals.loky.backend import get_context

from gesture_jax.data.clip import Clip
from gesture_jax.errors import ClipError, UserError
from gesture_jax.modalities.producer import Producer
from gesture_jax.runtime.cores import usable_cores

Outcome = dict[str, list[bytes]] | ClipError


def _start_worker(parent: int) -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _work(task: bytes) -> Any:
    producer, inputs = pickle.loads(task)
    loaded = producer.load(inputs)
    return loaded if producer.uses_jax else producer.encode(loaded)


def _outcome(producer: Producer, clip: Clip, work: Future) -> Outcome:
    try:
        return producer.encode(work.result()) if producer.uses_jax else work.result()
    except ClipError as error:
        return error
    except BrokenProcessPool as error:
        raise UserError(
            f"A worker process died at or just after clip {clip.id}, probably for lack of memory."
        ) from error


def produce_one(producer: Producer, clip: Clip) -> Outcome:
    """A clip's encoded modalities, or the reason why it has none."""
    try:
        return producer.encode(producer.load(clip.inputs))
    except ClipError as error:
        return error


def produce(producer: Producer, clips: Sequence[Clip]) -> Generator[Outcome]:
    """As `produce_one`, for each clip."""
    workers = usable_cores()
    # Forking can deadlock once JAX has threads, and Python's own spawning would run the user's script again.
    pool = ProcessPoolExecutor(workers, get_context("loky"), _start_worker, (os.getpid(),))
    pending: deque[tuple[Clip, Future]] = deque()
    try:
        for clip in clips:
            task = cloudpickle.dumps((producer, clip.inputs))  # they may be defined in a notebook
            pending.append((clip, pool.submit(_work, task)))
            if len(pending) > 3 * workers:
                yield _outcome(producer, *pending.popleft())
        while pending:
            yield _outcome(producer, *pending.popleft())
    finally:
        pool.shutdown(cancel_futures=True)
