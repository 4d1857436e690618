"""Compiles a function with Numba, and keeps the code on disk for the next process."""

import ctypes
import hashlib
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.registry import cpu_target

from gesture_jax.models.cpu.memory import OPTIONS

# A cache entry's name covers this folder's sources, as they were imported, the CPU and the compiler.
_CODEGEN = cpu_target.target_context.codegen()
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_COMPILER = _CODEGEN.magic_tuple(), numba.__version__, sys.implementation.cache_tag
_STAMP = hashlib.sha256(repr([_SOURCES, _COMPILER]).encode()).hexdigest()[:12]


def keep_for_good(*objects: Any) -> None:
    """XLA's threads may still be running a kernel while Python shuts down."""
    for each in objects:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


class CacheEntry:
    """A file in Numba's cache folder, with a checksum. Numba's own have none, so it would run damaged code.

    A file that is damaged or cannot be written counts as absent. Numba passes a key, which the name covers.
    """

    def __init__(self, name: str) -> None:
        self._name = f"{name}.{_STAMP}.cache"

    @property
    def _path(self) -> Path:
        return Path(FunctionCache(keep_for_good).cache_path, self._name)

    def load(self, key: Any = None) -> Any:
        with suppress(OSError, RuntimeError):
            checksum, _, content = self._path.read_bytes().partition(b"\n")
            if checksum == _checksum(content):
                return pickle.loads(content)
        return None

    def save(self, key: Any = None, value: Any = True) -> None:
        content = serialize.dumps(value)
        with suppress(OSError, RuntimeError):
            self._path.write_bytes(_checksum(content) + b"\n" + content)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def compile_to_address(function: Any, arguments: Sequence[Any]) -> int:
    """A C function of these argument types, which returns a word."""
    compiled = CFunc(function, (arguments, numba.int64), locals={}, options=OPTIONS)
    with suppress(RuntimeError):  # no folder can be written
        compiled.enable_caching()
        compiled._cache._cache_file = CacheEntry(f"{function.__module__}.{function.__name__}")
    compiled.compile()
    keep_for_good(compiled, _CODEGEN)
    return compiled.address
