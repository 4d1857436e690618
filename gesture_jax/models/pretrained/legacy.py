"""Reads the files of PyTorch before 1.6, such as the papers' weights, without running their code.

PyTorch itself has no safe way to. Such a file holds five pickles:
a mark, a version, system details, the object, and its storages' keys.
Each storage follows, as its length in 8 bytes and then its values.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_MARK = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)
_STORAGES = {
    "DoubleStorage": "<f8", "FloatStorage": "<f4", "HalfStorage": "<f2", "LongStorage": "<i8",
    "IntStorage": "<i4", "ShortStorage": "<i2", "CharStorage": "i1", "ByteStorage": "u1", "BoolStorage": "?",
}  # fmt: skip


class _Storage(NamedTuple):
    key: str
    offset: int  # of a view, in the storage with that key


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def values(self, storages: dict[str, np.ndarray]) -> np.ndarray:
        whole = storages[self.storage.key]
        start, strides = self.storage.offset + self.offset, [whole.itemsize * step for step in self.strides]
        # NumPy refuses a view that reaches beyond its buffer.
        view = np.ndarray(self.shape, whole.dtype, whole, whole.itemsize * start, strides)
        return view.astype(np.float32)


class _Unpickler(pickle.Unpickler):
    """It makes nothing but dictionaries and descriptions of tensors."""

    dtypes: dict[str, str]

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *fields: _Tensor(*fields[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _STORAGES:
                return _STORAGES[name]
        raise pickle.UnpicklingError(f"it needs {module}.{name}")

    def persistent_load(self, saved: Any) -> _Storage:
        _, dtype, key, _, _, view = saved
        self.dtypes[key] = dtype
        return _Storage(key, view[1] if view else 0)


def is_legacy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MARK)) == _MARK


def read_legacy(path: Path) -> dict[str, np.ndarray]:
    """The tensors of a state_dict, or of a training checkpoint's. A damaged file may raise anything."""
    dtypes: dict[str, str] = {}
    with path.open("rb") as file:

        def load() -> Any:
            unpickler = _Unpickler(file, encoding="latin1")
            unpickler.dtypes = dtypes
            return unpickler.load()

        *_, state, keys = (load() for _ in range(5))
        storages = {}
        for key in keys:
            size = int.from_bytes(file.read(8), "little") * np.dtype(dtypes[key]).itemsize
            storages[key] = np.frombuffer(file.read(min(size, path.stat().st_size)), dtypes[key])
    tensors = state.get("state_dict", state)
    return {name: value.values(storages) for name, value in tensors.items() if isinstance(value, _Tensor)}
