"""What the processes of a job tell each other. With one process, each function is trivial.

All hosts run the same code, and must call `gather` and `from_first` in the same order.
"""

import hashlib
import itertools
import json
import sys
from collections.abc import Callable
from typing import Any

from gesture_jax.errors import UserError

FOREVER = 365 * 24 * 3600 * 1000  # ms. A slow host is no error, and heartbeats find a dead one.
_CHUNK = 2**22  # bytes

_rounds = itertools.count()


def coordinator() -> Any:
    """The client of the job's key-value store, or None outside a job. JAX gives it no public name."""
    distributed = sys.modules.get("jax._src.distributed")
    return distributed.global_state.client if hasattr(distributed, "global_state") else None  # type: ignore[union-attr]


def count() -> int:
    return sys.modules["jax"].process_count() if coordinator() else 1


def index() -> int:
    return sys.modules["jax"].process_index() if coordinator() else 0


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
    return msgpack_restore(b"".join(broadcast_one_to_all(chunk).tobytes() for chunk in chunks)[:size])
