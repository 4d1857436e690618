"""Reads pickles of plain containers and numeric arrays, without running any code that they name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from gesture_jax.formats.frames import reading


class _Type:
    """Stands in for a NumPy dtype, whose own unpickling can be made to treat numbers as pointers."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biuf":
            raise pickle.UnpicklingError(f"it holds an array of {self.dtype}, not of numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for a NumPy array, which a pickle creates empty and then fills."""

    def __init__(self, *_: object) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, is_fortran, data = state
        self.values = _from_buffer(data, kind, shape, "F" if is_fortran else "C").values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.values, dtype, copy=copy)


def _from_buffer(data: bytes, kind: _Type, shape: tuple[int, ...], order: Any, axes: Any = None) -> _Array:
    if not isinstance(kind.dtype, np.dtype):
        raise pickle.UnpicklingError("it holds an array of no known type")
    array, flat = _Array(), np.frombuffer(data, kind.dtype)
    array.values = flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)
    return array


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _Type,
    ("numpy", "ndarray"): _Array,
    ("numpy", "_reconstruct"): _Array,
    ("numpy", "_frombuffer"): _from_buffer,
    ("numpy", "scalar"): lambda kind, data: _from_buffer(data, kind, (), "C").values.item(),
    ("collections", "OrderedDict"): dict,
    ("collections", "defaultdict"): lambda _: {},
    ("builtins", "list"): lambda: [],  # as a defaultdict's factory
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),  # bytes, in protocol 2
    ("builtins", "bytes"): lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0].replace("__builtin__", "builtins")
        if (stand_in := _STAND_INS.get((package, name))) is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}; only lists, dicts and arrays are read")
        return lambda *arguments: stand_in(*arguments)  # a throwaway, as a pickle can set its attributes


def read_pickle(path: Path) -> Any:
    """The content. Its arrays come as objects that `np.asarray` takes."""
    with reading(path, "a pickle of plain data", Exception), path.open("rb") as file:
        return _Unpickler(file).load()
