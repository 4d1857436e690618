"""Writes scalars for TensorBoard.

`SummaryWriter` writes from a thread, which a full disk kills. Training then waits for that thread forever.
"""

import time
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from gesture_jax.runtime import disk

FLUSH_AFTER = 10  # seconds


class Events:
    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._flushed = folder, time.monotonic()
        self._file = RecordWriter(str(folder / f"events.out.tfevents.{time.time_ns()}"))
        self._add(0, file_version="brain.Event:2")
        # TensorBoard forgets what an earlier run wrote from this step on.
        self._add(first_step, session_log=SessionLog(status=SessionLog.START))

    def _add(self, step: int, **content: Any) -> None:
        with disk.writing(self._folder):
            self._file.write(Event(wall_time=time.time(), step=step, **content).SerializeToString())

    def add_scalar(self, name: str, value: float, step: int) -> None:
        self._add(step, summary=scalar(name, value))
        if time.monotonic() - self._flushed > FLUSH_AFTER:
            self.flush()

    def flush(self) -> None:
        self._flushed = time.monotonic()
        with disk.writing(self._folder):
            self._file.flush()

    def close(self) -> None:
        with disk.writing(self._folder):
            self._file.close()
