"""What Numba lacks for working on another library's memory: pointers, atomics and calls by address."""

from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = ir.IntType(64)

# For functions that only kernels call. They allocate nothing and raise nothing.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
helper: Any = partial(numba.njit, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS)


def _pointer_to(element: types.Type) -> Any:
    @intrinsic
    def pointer(_: Any, address: Any) -> Any:
        """From an address, or from a pointer to something else."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            cast = builder.bitcast if isinstance(address, types.CPointer) else builder.inttoptr
            return cast(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(address), emit

    return pointer


floats, words = _pointer_to(types.float32), _pointer_to(types.int64)


@intrinsic
def skip(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer, `count` elements on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], args[1:])

    return pointer(pointer, types.int64), emit


@intrinsic(prefer_literal=True)
def head(_: Any, pointer: Any, count: Any) -> Any:
    """The first few elements as a tuple. Their `count` is a constant."""
    elements = types.UniTuple(pointer.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = [builder.gep(args[0], [WORD(index)]) for index in range(len(elements))]
        return context.make_tuple(builder, elements, [*map(builder.load, places)])

    return elements(pointer, count), emit


@intrinsic
def fetch_add(_: Any, pointer: Any, amount: Any) -> Any:
    """Adds to a word atomically, and returns what it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", *args, "acq_rel")

    return types.int64(pointer, types.int64), emit


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Calls the C function at an address. It takes a tuple of words, and returns one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], ir.FunctionType(WORD, [WORD] * len(arguments)).as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, args[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(arguments))), emit


@intrinsic(prefer_literal=True)
def address_of(_: Any, name: Any) -> Any:
    """Of a symbol known to LLVM. It is looked up when the code is loaded, so the code can be cached."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        symbol = cgutils.get_or_insert_function(builder.module, ir.FunctionType(WORD, []), name.literal_value)
        return builder.ptrtoint(symbol, WORD)

    return types.int64(name), emit
