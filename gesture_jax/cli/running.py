"""How a command logs, and how it ends."""

import logging
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gesture_jax.errors import Preempted, explain, out_of_space
from gesture_jax.runtime.paths import cache_dir

_CACHE_WARNING = r"Error (?:reading|writing) persistent compilation cache entry for '(.+?)'"


def _drop_programs(name: str) -> None:
    """JAX names only the function, so its sound programs go with the damaged one."""
    for entry in (cache_dir() / "compiled").glob(f"{name}-*-cache"):
        with suppress(OSError):
            entry.unlink()


def _mend_compilation_cache() -> None:
    """JAX never replaces an entry that a full disk or a kill cut short, and warns about it in every run."""
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, *details: Any, **named: Any) -> None:
        if match := re.match(_CACHE_WARNING, str(message)):
            _drop_programs(match[1])
        else:
            show(message, *details, **named)

    warnings.filterwarnings("always", _CACHE_WARNING)
    warnings.showwarning = mend_or_show


def _silence_failed_checkpoints() -> None:
    """Orbax raises the error of a full disk, but also logs it from each of its threads.

    It then abandons its other writes, and each of those prints a traceback.
    """
    for name in ("absl", "asyncio"):
        logging.getLogger(name).addFilter(lambda log: not out_of_space(f"{log.getMessage()} {log.exc_info}"))
    report = sys.unraisablehook
    sys.unraisablehook = lambda event: str(event.exc_value) == "Event loop is closed" or report(event)


def run(command: Callable[[], int | None]) -> None:
    """Runs a command with logs on standard error. A user's mistake ends it with one message."""
    logger = logging.getLogger("gesture_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    _mend_compilation_cache()
    _silence_failed_checkpoints()
    try:
        sys.exit(command())
    except Preempted as notice:
        print(notice, file=sys.stderr)
        sys.exit(notice.EXIT_CODE)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        sys.exit(f"error: {message}")
