"""Counts the work in a traced program. XLA's own count takes each loop to run once."""

import math
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr


def count_flops(program: Any) -> float:
    """The multiplications and additions of a jaxpr's matrix products and convolutions."""
    return sum(_flops(equation) for equation in program.eqns)


def _flops(equation: Any) -> float:
    name, params = equation.primitive.name, equation.params
    if name == "dot_general":
        (contracted, _), _ = params["dimension_numbers"]
        terms = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
        return 2 * terms * equation.outvars[0].aval.size
    if name == "conv_general_dilated":
        kernel, outputs = equation.invars[1].aval, params["dimension_numbers"].rhs_spec[0]
        # The gradient of a strided convolution spreads its input out, and the gaps cost nothing.
        terms = kernel.size / kernel.shape[outputs] / math.prod(params["lhs_dilation"])
        return 2 * terms * equation.outvars[0].aval.size
    if name == "cond":
        return max(map(count_flops, params["branches"]))
    inner = sum(count_flops(value) for value in params.values() if isinstance(value, Jaxpr | ClosedJaxpr))
    return inner * params["length"] if name == "scan" else inner
