"""How a command logs, and how it ends."""

import logging
import sys
from collections.abc import Callable

from gesture_jax.errors import Preempted, UserError


def run(command: Callable[[], int | None]) -> None:
    """Runs a command with logs on standard error. A user's mistake ends it with one message."""
    logger = logging.getLogger("gesture_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    try:
        sys.exit(command())
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except Preempted as notice:
        print(notice, file=sys.stderr)
        sys.exit(notice.EXIT_CODE)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(130)
