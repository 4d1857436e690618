"""Shows and records how training goes: a progress bar, TensorBoard scalars and `history.json`."""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from tqdm import tqdm

from gesture_jax.runtime import hosts, paths

log = logging.getLogger(__name__)

History = list[dict[str, float]]


def read_history(folder: Path) -> History:
    """A damaged history is named and counts as empty, since only the report's curves come from it."""
    path = folder / "history.json"
    try:
        history = json.loads(path.read_bytes())
        columns = {"step", "loss", *history[0]}
        return [{name: row[name] + 0 for name in (*row, *columns)} for row in history]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError, LookupError):
        log.warning("%s is damaged, so the report lacks its curves.", paths.shown(path))
        return []


class _Bar:
    """One line for several trainings. Those whose titles agree up to a slash take as long for a step."""

    def __init__(self, steps: Mapping[str, int]) -> None:
        self._left = {title: count for title, count in steps.items() if count}
        self._total = sum(steps.values())
        self._seconds, self._timed = defaultdict[str, float](float), Counter[str]()
        self._line: tqdm | None = None

    def show(self, title: str, left: int, detail: str = "") -> None:
        if self._line is None:
            layout = "{percentage:3.0f}%|{bar:20}| [{elapsed}] {desc}"
            self._line = tqdm(
                desc="training", total=self._total, bar_format=layout, mininterval=1, miniters=0
            )
        self._left[title] = left
        place = f"{title} ({sum(not count for count in self._left.values())} of {len(self._left)} trained)"
        self._line.set_description_str(", ".join(filter(None, [self._time_left(), place, detail])), False)
        self._line.update(max(self._total - sum(self._left.values()), 0) - self._line.n)

    def time(self, title: str, steps: int, seconds: float) -> None:
        self._seconds[title.partition("/")[0]] += seconds
        self._timed[title.partition("/")[0]] += steps

    def _time_left(self) -> str:
        if not self._timed:
            return ""
        pace = {kind: self._seconds[kind] / steps for kind, steps in self._timed.items()}
        usual = sum(self._seconds.values()) / self._timed.total()
        seconds = sum(left * pace.get(title.partition("/")[0], usual) for title, left in self._left.items())
        return f"{tqdm.format_interval(seconds)} left"

    def close(self) -> None:
        if self._line is not None:
            self._line.close()


_shared_bar: ContextVar[_Bar | None] = ContextVar("shared_bar", default=None)


@contextmanager
def one_bar(steps: Mapping[str, int]) -> Iterator[None]:
    """Inside, trainings share one progress line. `steps` gives each one's length, by its title."""
    token = _shared_bar.set(bar := _Bar(steps))
    try:
        yield
    finally:
        _shared_bar.reset(token)
        bar.close()


class Progress:
    """It does nothing on any host but the first."""

    def __init__(self, folder: Path, title: str, first_step: int, steps: int, batch_size: int) -> None:
        self._active = hosts.is_first()
        if not self._active:
            return
        from gesture_jax.training.events import Events  # slow to import, and a finished run does without

        self._folder, self._batch_size = folder, batch_size
        # Steps after the checkpoint are about to run again.
        self._history = [row for row in read_history(folder) if row["step"] <= first_step]
        self._writer = Events(folder / "tensorboard", first_step + 1)
        self._title, self._steps, self._first_step = title, steps, first_step
        self._bar = _shared_bar.get() or _Bar({title: steps})
        self._bar.show(title, steps - first_step)
        self._last = first_step, time.perf_counter()

    def record(self, step: int, scalars: dict[str, float], starved: float) -> None:
        """Adds a row for the steps since the last, which waited `starved` seconds for their input."""
        if not self._active:
            return
        (last_step, last_time), self._last = self._last, (step, time.perf_counter())
        seconds = self._last[1] - last_time
        speed = (step - last_step) * self._batch_size / seconds
        scalars = scalars | {"clips_per_s": speed, "seconds": seconds, "input_wait": starved / seconds}
        self._history.append({"step": step, **scalars})
        for name, value in scalars.items():
            self._writer.add_scalar(name, value, step)
        if last_step > self._first_step:  # the first steps also compile
            self._bar.time(self._title, step - last_step, seconds)
        self._bar.show(self._title, self._steps - step, f"{speed:.1f} clips/s, loss {scalars['loss']:.3g}")

    def save(self) -> None:
        if self._active:
            paths.write_text(self._folder / "history.json", json.dumps(self._history))
            self._writer.flush()
            paths.push(self._folder / "tensorboard")

    def close(self) -> None:
        if self._active:
            if self._bar is not _shared_bar.get():
                self._bar.close()
            self._writer.close()
