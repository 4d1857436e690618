"""The CPU kernels on shapes, instruction sets and machines beyond those of test_layers.py."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

from gesture_jax.models.backend import portable
from gesture_jax.models.convolution import plain_conv
from gesture_jax.models.cpu import ffi
from gesture_jax.models.registry import NETWORKS
from tests.test_layers import CPU, PORTABLE, assert_equal, normal


@pytest.mark.parametrize("seed", range(16))
def test_random_convolutions_equal_the_plain_one(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(ffi, "usable_cores", lambda: (1, 2, 7, 64)[seed % 4])
    monkeypatch.setattr(ffi, "ITEM_WORK", 64)
    axes, groups = rng.integers(1, 4), rng.choice([1, 1, 2, 5])
    window, strides = rng.integers(1, 5, (2, axes))
    padding, (inputs, outputs) = rng.integers(window), rng.integers(1, 50, 2)
    space = window + rng.integers([0, 2000, 60, 12][axes], size=axes)
    options = tuple(strides.tolist()), tuple(padding.tolist())
    x, kernel = normal(3, *space, groups * inputs), normal(*window, inputs, groups * outputs)
    assert_equal(
        lambda *both: CPU.conv(*both, *options), lambda *both: plain_conv(*both, *options), x, kernel
    )


def test_shapes_that_do_not_fit_are_refused_and_empty_results_are_kept():
    with pytest.raises(ValueError, match="feature"):
        CPU.conv(normal(1, 4, 10), normal(3, 2, 8), (1,), (1,))
    assert CPU.conv(normal(1, 2, 16), normal(3, 16, 8), (1,), (0,)).shape == (1, 0, 8)


def test_threads_may_run_one_program_at_once():
    run, kernel = jax.jit(lambda x, k: CPU.conv(x, k, (1, 1), (1, 1))), normal(3, 3, 24, 40)
    inputs = list(normal(40, 2, 30, 30, 24))
    alone = [np.asarray(run(x, kernel)) for x in inputs]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(lambda x: np.asarray(run(x, kernel)), inputs)), alone)


def test_only_a_portable_program_does_without_the_kernels():
    network, x = NETWORKS["resnext_small"](num_classes=3), normal(1, 4, 16, 16, 3)
    variables, run = jax.eval_shape(network.init, jax.random.key(0), x), jax.jit(network.apply)
    assert "custom_call" in run.lower(variables, x).as_text()
    with portable(True):
        assert "custom_call" not in run.lower(variables, x).as_text()


def check_every_kernel():
    def loss(operations, x, stem, wide):
        x = operations.window_max(operations.conv(x, stem, (1, 2), (1, 1)), (3, 3), (1, 1), ((1, 1), (0, 0)))
        x = operations.conv(x, wide / 24, (1, 1), (1, 1))
        x = operations.affine(x, operations.power_sums(x)[1] ** -0.5, wide[0, 0, 0])
        layer = wide[0, 0, :, :44] / 8, wide[0, 1, 0, :44], wide[0, 2, :11, :44] / 4
        return operations.lstm(operations.settled(x).mean(axis=1), [layer])

    inputs = normal(8, 12, 27, 3), normal(3, 3, 3, 64), normal(3, 3, 64, 64)
    if jax.device_count() > 1:
        mesh = jax.make_mesh((jax.device_count(),), ("data",), axis_types=(jax.sharding.AxisType.Auto,))
        inputs = jax.device_put(inputs[0], jax.NamedSharding(mesh, jax.P("data"))), *inputs[1:]
        assert "all-gather" not in jax.jit(lambda *a: loss(CPU, *a)).lower(*inputs).compile().as_text()
    assert_equal(lambda *a: loss(CPU, *a), lambda *a: loss(PORTABLE, *a), *inputs, tolerance=1e-4)


@pytest.mark.parametrize(
    "machine",
    [
        {"NUMBA_CPU_NAME": "generic"},  # four floats to a register
        {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"},
        {"JAX_NUM_CPU_DEVICES": "2"},
    ],
    ids=["generic", "AVX2", "two devices"],
)
def test_other_machines(machine):
    if "NUMBA_CPU_FEATURES" in machine and os.uname().machine != "x86_64":
        pytest.skip("needs x86")
    script = "from tests.test_kernels import check_every_kernel; check_every_kernel()"
    root = Path(__file__).parents[1]
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | machine, cwd=root, check=True, timeout=200
    )


FIELDS = {
    "FRAME_EXTENSION": "CallFrame, extension_start",
    "FRAME_API": "CallFrame, api",
    "FRAME_CONTEXT": "CallFrame, ctx",
    "FRAME_ARGS": "CallFrame, args",
    "FRAME_RESULTS": "CallFrame, rets",
    "FRAME_FUTURE": "CallFrame, future",
    "LIST_SIZE": "Rets, size",
    "LIST_ITEMS": "Args, args",
    "BUFFER_DATA": "Buffer, data",
    "EXTENSION_METADATA": "Metadata_Extension, metadata",
    "METADATA_VERSION": "Metadata, api_version.major_version",
    "API_VERSION": "Api, api_version.major_version",
    "API_SCHEDULE": "Api, XLA_FFI_ThreadPool_Schedule",
    "API_NEW_FUTURE": "Api, XLA_FFI_Future_Create",
    "API_FINISH": "Api, XLA_FFI_Future_SetAvailable",
}


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")
def test_the_fields_lie_where_jaxlibs_header_has_them():
    claims = [f"offsetof(XLA_FFI_{field}) == 8 * {getattr(ffi, name)}" for name, field in FIELDS.items()]
    claims += ["XLA_FFI_API_MAJOR == 0", "sizeof(XLA_FFI_ThreadPool_Schedule_Args) == 40"]
    source = '#include "xla/ffi/api/c_api.h"\n' + "".join(f'_Static_assert({c}, "{c}");' for c in claims)
    command = ["gcc", "-fsyntax-only", "-x", "c", "-I", jax.ffi.include_dir(), "-"]
    subprocess.run(command, input=source, text=True, check=True)
