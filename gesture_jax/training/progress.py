"""Shows and records how training goes: a progress bar, TensorBoard scalars and `history.json`."""

import json
import time
from pathlib import Path

from tqdm import tqdm

from gesture_jax.runtime import hosts, paths

History = list[dict[str, float]]


def read_history(folder: Path) -> History:
    path = folder / "history.json"
    return json.loads(path.read_bytes()) if path.exists() else []


class Progress:
    """It does nothing on any host but the first."""

    def __init__(self, folder: Path, title: str, first_step: int, steps: int, batch_size: int) -> None:
        self._active = hosts.is_first()
        if not self._active:
            return
        from tensorboardX import SummaryWriter  # slow to import, and a finished run does without

        self._folder, self._batch_size = folder, batch_size
        # Steps after the checkpoint are about to run again.
        self._history = [row for row in read_history(folder) if row["step"] <= first_step]
        self._writer = SummaryWriter(str(folder / "tensorboard"), purge_step=first_step + 1, flush_secs=10)
        layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} steps [{elapsed}<{remaining}{postfix}]"
        self._bar = tqdm(desc=title, initial=first_step, total=steps, bar_format=layout, mininterval=1)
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
        self._bar.set_postfix_str(f"{speed:.1f} clips/s, loss {scalars['loss']:.3g}", refresh=False)
        self._bar.update(step - last_step)

    def save(self) -> None:
        if self._active:
            paths.write_text(self._folder / "history.json", json.dumps(self._history))
            self._writer.flush()
            paths.push(self._folder / "tensorboard")

    def close(self) -> None:
        if self._active:
            self._bar.close()
            self._writer.close()
