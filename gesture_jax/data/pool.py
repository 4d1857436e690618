"""Runs a producer over clips on all cores, in order and in bounded memory."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import cv2
from joblib import cpu_count

from gesture_jax.data.clip import Clip
from gesture_jax.errors import ClipError, UserError
from gesture_jax.modalities.producer import Inputs, Producer

Outcome = dict[str, list[bytes]] | ClipError


def _start_worker() -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def refuse_in_new_worker() -> None:
    """A new worker first runs its parent's script. Were it to build, each would wait for the other."""
    if multiprocessing.current_process().name != "MainProcess" and not multiprocessing.parent_process():
        raise SystemExit("Start the run under `if __name__ == '__main__':` in your script.")


def _work(producer: Producer, inputs: Inputs) -> Any:
    loaded = producer.load(inputs)
    return loaded if producer.uses_jax else producer.encode(loaded)


def _outcome(producer: Producer, clip: Clip, work: Future) -> Outcome:
    try:
        return producer.encode(work.result()) if producer.uses_jax else work.result()
    except ClipError as error:
        return error
    except BrokenProcessPool as error:
        raise UserError(
            f"A worker process died at or just after clip {clip.id}, probably for lack of memory. In a "
            "script of your own, also check that the run starts under `if __name__ == '__main__':`."
        ) from error


def produce_one(producer: Producer, clip: Clip) -> Outcome:
    """A clip's encoded modalities, or the reason why it has none."""
    try:
        return producer.encode(producer.load(clip.inputs))
    except ClipError as error:
        return error


def produce(producer: Producer, clips: Sequence[Clip]) -> Generator[Outcome]:
    """As `produce_one`, for each clip."""
    workers = cpu_count()
    # Forking a process in which JAX has started threads can deadlock.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    pending: deque[tuple[Clip, Future]] = deque()
    try:
        for clip in clips:
            pending.append((clip, pool.submit(_work, producer, clip.inputs)))
            if len(pending) > 3 * workers:
                yield _outcome(producer, *pending.popleft())
        while pending:
            yield _outcome(producer, *pending.popleft())
    finally:
        pool.shutdown(cancel_futures=True)
