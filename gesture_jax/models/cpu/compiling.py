"""Compiles a function with Numba, and keeps the code on disk for the next process."""

import ctypes
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numba
from numba.core.registry import cpu_target

from gesture_jax.models.cpu.memory import OPTIONS

# Numba's cache watches only a function's own file, and unlike machines can race to write one entry.
# So an entry's name covers this folder's sources, as they were imported, and the CPU.
_CODEGEN = cpu_target.target_context.codegen()
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_STAMP = hashlib.sha256(repr([_SOURCES, _CODEGEN.magic_tuple()]).encode()).hexdigest()[:12]


def keep_for_good(*objects: Any) -> None:
    """XLA's threads may still be running a kernel while Python shuts down."""
    for each in objects:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


def compile_to_address(function: Any, arguments: Sequence[Any]) -> int:
    """A C function of these argument types, which returns a word."""
    function.__qualname__ += _STAMP
    try:
        compiled = numba.cfunc(numba.int64(*arguments), cache=True, **OPTIONS)(function)
    except (OSError, RuntimeError):  # no folder can be written
        compiled = numba.cfunc(numba.int64(*arguments), **OPTIONS)(function)
    keep_for_good(compiled, _CODEGEN)
    return compiled.address
