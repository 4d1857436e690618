"""ONNX, through jax2onnx. A network is kept only if ONNX Runtime then agrees with it."""

import logging
from importlib.util import find_spec

import jax
import numpy as np

from gesture_jax.errors import UserError
from gesture_jax.inference.exporting.programs import Exportable

# jax2onnx declares a limit on Orbax, which it does not import, and so cannot be an ordinary dependency.
INSTALL = "pip install 'gesture-jax[onnx]' && pip install --no-deps jax2onnx==0.20.0"
TOLERANCE = 1e-4


class ConversionError(UserError):
    """The converter cannot take a network."""


def is_installed() -> bool:
    return all(find_spec(name) for name in ("jax2onnx", "onnx", "onnx_ir", "onnxruntime"))


class _PytreeTypes:
    def __contains__(self, kind: type) -> bool:
        return jax.tree_util.is_tree_node(kind)


def _import_nnx() -> None:
    """The converter needs `flax.nnx`, which in Flax 0.12.12 imports a name that JAX 0.12.2 has removed."""
    vars(jax._src.tree_util).setdefault("_registry", _PytreeTypes())
    import flax.nnx  # noqa: F401


def _convert(program: Exportable) -> bytes:
    single = program.single()
    logging.getLogger("jax2onnx").setLevel(logging.ERROR)  # it warns of each framework that is not installed
    _import_nnx()
    import jax2onnx
    import onnx_ir

    # The converter cannot pad or pool beside a symbolic axis, so the graph loops over the batch.
    converted = jax2onnx.to_onnx(
        lambda batch: jax.lax.map(single, batch),
        [program.batch_of("batch")],
        model_name=program.name,
        input_names=["input"],
        output_names=["output"],
    )
    model = onnx_ir.from_proto(converted)
    for graph in model.graphs():  # ONNX Runtime would print a warning for each unused constant
        for name, value in [*graph.initializers.items()]:
            if not value.uses() and not value.is_graph_output():
                del graph.initializers[name]
    return onnx_ir.to_proto(model).SerializeToString()


def to_onnx(program: Exportable) -> dict[str, bytes]:
    """By file suffix, the serialised model."""
    trial = program.trial_batch()
    expected = np.asarray(jax.jit(program.batched)(trial))
    try:
        import onnxruntime

        model = _convert(program)
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        (output,) = session.run(None, {"input": trial})
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise ConversionError(f"jax2onnx failed with {type(error).__name__}: {cause}") from error
    if not np.allclose(output, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise ConversionError(f"the converted network is off by {np.abs(output - expected).max():.1e}")
    return {".onnx": model}
