"""ONNX, through jax2onnx. A network is kept only if ONNX Runtime then agrees with it."""

import logging
from importlib.util import find_spec

import jax
import numpy as np

from gesture_jax.errors import UserError
from gesture_jax.inference.portable.programs import Exportable

# jax2onnx declares a limit on Orbax, which it does not import, and so cannot be an ordinary dependency.
INSTALL = "pip install 'gesture-jax[onnx]' && pip install --no-deps jax2onnx==0.20.0"
TOLERANCE = 1e-4


class ConversionError(UserError):
    """The converter cannot take a network."""


def is_installed() -> bool:
    return all(find_spec(name) for name in ("jax2onnx", "onnx", "onnx_ir", "onnxruntime"))


def to_onnx(program: Exportable) -> dict[str, bytes]:
    """By file suffix, the serialised model."""
    logging.getLogger("jax2onnx").setLevel(logging.ERROR)  # it warns of each framework that is not installed
    single, trial = program.single(), program.trial_batch()
    expected = np.asarray(jax.jit(program.batched)(trial))
    try:
        import flax.nnx  # noqa: F401  # the converter needs it, and would hide why it does not import
        import jax2onnx
        import onnxruntime

        # The converter cannot pad or pool beside a symbolic axis, so the graph loops over the batch.
        model = jax2onnx.to_onnx(
            lambda batch: jax.lax.map(single, batch),
            [program.batch_of("batch")],
            model_name=program.name,
            input_names=["input"],
            output_names=["output"],
        ).SerializeToString()
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        (output,) = session.run(None, {"input": trial})
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise ConversionError(f"jax2onnx failed with {type(error).__name__}: {cause}") from error
    if not np.allclose(output, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise ConversionError(f"the converted network is off by {np.abs(output - expected).max():.1e}")
    return {".onnx": model}
