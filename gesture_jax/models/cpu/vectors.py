"""A Numba type for floats that stay in vector registers, with arithmetic. LLVM fits it to any CPU."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model

from gesture_jax.models.cpu.memory import WORD

_FEATURES = {
    *(codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
}
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4  # floats in a register
ROWS = 8 if {"+avx512f", "+neon"} & _FEATURES else 6  # of a tile, at two registers each out of 32 or 16

_INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.width))


def _splat(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, width)(None))


def _llvm(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


def _lanewise(operation: Any, *operands: Any) -> Any:
    """An intrinsic's signature and code. Among its operands, a number stands for a vector of it."""
    vector = next(kind for kind in operands if isinstance(kind, Vector))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def widen(value: Any, kind: Any) -> Any:
            return _splat(builder, context.cast(builder, value, kind, types.float32), vector.width)

        pairs = zip(args, operands, strict=True)
        return operation(builder, *(arg if kind == vector else widen(arg, kind) for arg, kind in pairs))

    return vector(*operands), emit


def _define(symbol: Any, operation: Any) -> None:
    apply = intrinsic(lambda _, left, right: _lanewise(operation, left, right))

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    implementation.__qualname__ += symbol.__name__

    @overload(symbol, jit_options={"forceinline": True})
    def on_vectors(left: Any, right: Any) -> Any:
        return implementation if Vector in (type(left), type(right)) else None


def _arithmetic(name: str) -> Any:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


def _comparison(name: str) -> Any:
    """It gives ones and zeros. As in NumPy, only `!=` holds for a NaN."""
    compare = ir.IRBuilder.fcmp_unordered if name == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, left, right: builder.uitofp(compare(builder, name, left, right), left.type)


for _symbol, _name in {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}.items():
    _define(_symbol, _arithmetic(_name))
for _symbol, _name in {operator.lt: "<", operator.gt: ">", operator.ne: "!="}.items():
    _define(_symbol, _comparison(_name))


@intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    def select(builder: Any, condition: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_unordered("!=", condition, condition.type(None)), *choices)

    return _lanewise(select, condition, chosen, other)


@intrinsic(prefer_literal=True)
def full(_: Any, width: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(builder, args[1], width.literal_value)

    return Vector(width.literal_value)(width, types.float32), emit


def _move(builder: Any, width: int, pointer: Any, at: Any, count: Any, stored: Any = None) -> Any:
    """Loads or stores the first `count` lanes. Masks are slow on some CPUs, so a whole vector has none."""
    vector = ir.VectorType(ir.FloatType(), width)
    address = builder.bitcast(builder.gep(pointer, [at]), vector.as_pointer())
    loaded = cgutils.alloca_once(builder, vector)
    with builder.if_else(builder.icmp_signed(">=", count, WORD(width)), likely=True) as (whole, part):
        with whole:
            if stored is None:
                builder.store(builder.load(address, align=4), loaded)
            else:
                builder.store(stored, address, align=4)
        with part:
            lanes = ir.VectorType(_INDEX, width)(list(range(width)))
            mask = builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(count, _INDEX), width))
            if stored is None:
                args = [address, _INDEX(4), mask, vector(None)]
                builder.store(_llvm(builder, f"masked.load.v{width}f32.p0", vector, args), loaded)
            else:
                args = [stored, address, _INDEX(4), mask]
                _llvm(builder, f"masked.store.v{width}f32.p0", ir.VoidType(), args)
    return builder.load(loaded)


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, at: Any, count: Any, width: Any) -> Any:
    """A vector of `width`, a constant: up to `count` floats from `pointer[at]` on, and then zeros."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _move(builder, width.literal_value, *args[:3])

    return Vector(width.literal_value)(pointer, types.int64, types.int64, width), emit


@intrinsic
def store(_: Any, pointer: Any, at: Any, count: Any, vector: Any) -> Any:
    """Writes up to `count` of the vector's floats from `pointer[at]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _move(builder, vector.width, *args)

    return types.void(pointer, types.int64, types.int64, vector), emit


@intrinsic
def prefetch(_: Any, pointer: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _llvm(
            builder, "prefetch.p0", ir.VoidType(), [builder.gep(args[0], args[1:]), *map(_INDEX, (0, 3, 1))]
        )

    return types.void(pointer, types.int64), emit
