"""What all readers of frames share: the limits on a clip, and the files of a folder in their order."""

import logging
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gesture_jax.errors import AccessError, ClipError
from gesture_jax.formats.timing import FPS, WHOLE, Span

log = logging.getLogger(__name__)

MIN_FRAMES = 2  # a shorter clip is refused
MAX_FRAMES = 6000  # and so is a longer one
MAX_PIXELS = 8192 * 4320  # and so is a larger frame
KEPT_FRAMES = 600  # a longer clip is thinned evenly
KEPT_BYTES = 2**30  # and so is one that would decode to more
DAMAGE = 0.1  # the share of its frames that a clip can do without


def check_size(name: str, frames: int, height: int = 1, width: int = 1) -> None:
    if frames > MAX_FRAMES:
        raise ClipError(f"{name} has more than {MAX_FRAMES} frames; cut it into single gestures")
    if height * width > MAX_PIXELS:
        raise ClipError(f"{name} has frames of {width} x {height}, beyond 8K; scale it down")


def check_length(name: str, frames: int) -> None:
    if frames < MIN_FRAMES:
        raise ClipError(
            f"{name} is too short: it gives {frames} frame(s), and a clip needs {MIN_FRAMES} or more"
        )


def stride(frames: int, frame_bytes: int) -> int:
    """Keeping one frame in this many keeps a clip within KEPT_FRAMES and KEPT_BYTES."""
    return max(1, math.ceil(frames / min(KEPT_FRAMES, max(MIN_FRAMES, KEPT_BYTES // frame_bytes))))


@contextmanager
def reading(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns the system's errors, and a parser's `errors`, into a ClipError that names the file."""
    expected: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        if path.is_file() and not path.stat().st_size:
            raise ClipError(f"{path.name} is empty")
        yield
    except ClipError:
        raise
    except expected as error:
        cause = getattr(error, "strerror", None) or error
        failure = AccessError if isinstance(error, OSError) and error.errno else ClipError
        raise failure(f"{path.name} cannot be read as {kind}: {cause}") from error


def natural(name: str) -> list[str | int]:
    """A sort key under which frame2 comes before frame10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.lower()))]


def frame_files(folder: Path, suffixes: Collection[str], numbers: range | None = None) -> list[Path]:
    """A folder's frames in order; with `numbers`, those whose name ends in one of them."""
    with reading(folder, "a folder of frames"):
        paths = [p for p in folder.iterdir() if p.suffix.lower() in suffixes and not p.name.startswith(".")]
    if numbers is not None:
        paths = [p for p in paths if (number := re.search(r"\d+$", p.stem)) and int(number[0]) in numbers]
    if not paths:
        raise ClipError(f"{folder.name} holds no frames ({', '.join(suffixes)})")
    return sorted(paths, key=lambda path: natural(path.name))


def read_each(
    paths: Sequence[Path], read: Callable[[Path], np.ndarray], span: Span = WHOLE, fps: float = FPS
) -> np.ndarray:
    """Stacks one frame from each file of `span`, leaving out a few damaged ones."""
    frames: list[np.ndarray] = []
    damaged, step, name = 0, 1, paths[0].parent.name
    paths = paths[span.frames(name, len(paths), fps)]
    check_size(name, len(paths))
    if not paths:
        check_length(name, 0)
    for index, path in enumerate(paths):
        if index % step:
            continue
        try:
            frame = read(path)
        except ClipError as error:
            damaged += step
            if isinstance(error, AccessError) or damaged > DAMAGE * len(paths):
                raise type(error)(f"in {name}, {error}") from error
            log.warning("Left out a frame of %s: %s", name, error)
            continue
        if frames and (frame.shape, frame.dtype) != (frames[0].shape, frames[0].dtype):
            raise ClipError(f"in {name}, {path.name} differs in size or type from the frames before it")
        frames.append(frame)
        step = stride(len(paths), frame.nbytes)
    return np.stack(frames)
