"""What the processes of a job tell each other. With one process, each function is trivial.

All hosts run the same code, and must call `gather` and `from_first` in the same order.
"""

import hashlib
import itertools
import json
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from gesture_jax.errors import UserError

FOREVER = 365 * 24 * 3600 * 1000  # ms. A slow host is no error, and heartbeats find a dead one.
_CHUNK = 2**22  # bytes

_rounds = itertools.count()


class _Place(NamedTuple):
    coordinator: Any = None
    processes: int = 1
    process: int = 0


def _place() -> _Place:
    """This process's place in its job. It neither imports JAX nor waits for a device."""
    distributed = sys.modules.get("jax.distributed")
    if not (distributed and distributed.is_initialized()):
        return _Place()
    try:
        from jax._src.distributed import global_state  # JAX gives it no public name

        return _Place(global_state.client, global_state.num_processes, global_state.process_id)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"This version of JAX does not let gesture_jax reach the job's other hosts ({error}). "
            "Install the version in constraints.txt."
        ) from error


def coordinator() -> Any:
    """The client of the job's key-value store, or None outside a job."""
    return _place().coordinator


def count() -> int:
    return _place().processes


def index() -> int:
    """The id with which this process joined. Process 0 runs the coordinator and writes compiled programs.

    On a TPU pod `jax.process_index()` is another number, which comes from the host's place in the slice.
    """
    return _place().process


def is_first() -> bool:
    """The first host alone prints, and reads and writes the work directory."""
    return index() == 0


def progress_bar(**options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(**options, mininterval=1, **{} if is_first() else {"disable": True})


def gather[T](value: T) -> list[T]:
    """Waits for all hosts, and returns each one's small JSON value."""
    if count() == 1:
        return [value]
    store, name = coordinator(), f"gesture_jax/{next(_rounds)}"
    store.key_value_set(f"{name}/{index()}", json.dumps(value))
    return [json.loads(store.blocking_key_value_get(f"{name}/{host}", FOREVER)) for host in range(count())]


def wait() -> None:
    gather(None)


def agree(what: str, value: object) -> None:
    """Refuses a job whose hosts differ in a JSON value: it would hang, or mix their data."""
    digests = gather(hashlib.sha256(json.dumps(value).encode()).hexdigest())
    if odd := [host for host, digest in enumerate(digests) if digest != digests[0]]:
        raise UserError(f"Host {odd[0]} has other {what} than host 0. Give all the same command and files.")


def from_first[T](action: Callable[[], T]) -> T:
    """Runs `action` on the first host. All get its result: lists and dictionaries of scalars and arrays."""
    if count() == 1:
        return action()
    import numpy as np
    from flax.serialization import msgpack_restore, msgpack_serialize
    from jax.experimental.multihost_utils import broadcast_one_to_all

    # Without `in_place`, Flax copies the result, and so sorts its keys.
    packed = msgpack_serialize(action(), in_place=True) if is_first() else b""  # type: ignore[arg-type]
    size, small = gather((len(packed), packed.hex() if len(packed) < 1000 else ""))[0]
    if small:
        return msgpack_restore(bytes.fromhex(small))
    # Weights would swamp the coordinator, so they go between the devices, in chunks that share one program.
    chunks = np.frombuffer(packed.ljust(size + -size % _CHUNK), np.uint8).reshape(-1, _CHUNK)
    received = (broadcast_one_to_all(chunk, is_source=is_first()).tobytes() for chunk in chunks)
    return msgpack_restore(b"".join(received)[:size])
