"""The CPU kernels on shapes, instruction sets and machines beyond those of test_layers.py."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import jax
import numba
import numpy as np
import pytest

from gesture_jax.models import backend
from gesture_jax.models.backend import portable
from gesture_jax.models.convolution import plain_conv
from gesture_jax.models.cpu import compiling, ffi, self_check, vectors, winograd
from gesture_jax.models.layers import Conv
from gesture_jax.models.registry import NETWORKS
from gesture_jax.runtime import cores
from gesture_jax.training.program import TrainingStep
from gesture_jax.training.schedule import Schedule
from gesture_jax.training.sharding import batch_sharding, make_mesh
from tests.test_layers import CPU, PORTABLE, assert_equal, normal


@pytest.mark.parametrize("seed", range(16))
def test_random_convolutions_equal_the_plain_one(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(cores, "usable_cores", lambda: (1, 2, 7, 64)[seed % 4])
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
        return operations.lstm(operations.materialize(x).mean(axis=1), [layer])

    inputs = normal(8, 12, 27, 3), normal(3, 3, 3, 64), normal(3, 3, 64, 64)
    if jax.device_count() > 1:
        inputs = jax.device_put(inputs[0], batch_sharding(make_mesh())), *inputs[1:]
    assert_equal(lambda *a: loss(CPU, *a), lambda *a: loss(PORTABLE, *a), *inputs, tolerance=1e-4)


def check_lstm(gradients):
    def through(operations):
        return lambda x, w: operations.lstm(x, [(w[:5], w[5], w[6:])])

    inputs = normal(40, 3, 5), normal(26, 80) / 4
    if gradients:
        assert_equal(through(CPU), through(PORTABLE), *inputs)
    else:
        np.testing.assert_allclose(through(CPU)(*inputs), through(PORTABLE)(*inputs), atol=1e-5)


def check_two_devices():
    check_every_kernel()
    network, example = NETWORKS["tcn_small"](num_classes=3), jax.ShapeDtypeStruct((8, 6), np.float32)
    schedule = Schedule(optimizer="sgd", decay="cosine", learning_rate=0.1, batch_size=4, epochs=1)
    program = TrainingStep(model=network, example=example, schedule=schedule, mesh=make_mesh())
    assert "all-gather" not in program.trace().lower().compile().as_text()

    layer, x = Conv(4), normal(2, 3, 5, 6)
    gradient, variables = jax.grad(lambda v, x: layer.apply(v, x).sum()), layer.init(jax.random.key(0), x[0])
    each = jax.pmap(gradient, in_axes=(None, 0))(variables, x)["params"]["kernel"]
    np.testing.assert_allclose(each[1], gradient(variables, x[1])["params"]["kernel"], atol=1e-5)


def in_new_process(code, **environment):
    command = [sys.executable, "-c", f"from tests.test_kernels import *; {code}"]
    subprocess.run(
        command, env=os.environ | environment, cwd=Path(__file__).parents[1], check=True, timeout=200
    )


def test_four_floats_to_a_register():
    in_new_process("assert vectors.LANES == 4; check_every_kernel()", NUMBA_CPU_NAME="generic")


@pytest.mark.skipif(vectors.LANES <= 8, reason="needs AVX-512; AVX2 is what the other tests then use")
def test_avx2():
    code = "assert (vectors.LANES, vectors.ROWS) == (8, 6); check_every_kernel()"
    in_new_process(code, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma")


def test_two_devices_each_take_their_share():
    in_new_process("check_two_devices()", JAX_NUM_CPU_DEVICES="2")


def test_many_cores(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 64)
    monkeypatch.setattr(ffi, "ITEM_WORK", 64)
    check_every_kernel()
    check_lstm(gradients=True)


def test_kernels_that_different_processes_cached_work_together(tmp_path):
    first, other = "CPU.blur(normal(1, 2, 2, 1))", "CPU.power_sums(normal(2, 3)); "
    for code in (first, "check_lstm(False)", other + "check_lstm(True)", "check_lstm(True)"):
        in_new_process(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert any(tmp_path.rglob("*_walk_back*"))


def add_a_constant(x):
    return x + 0x1234567


def test_a_damaged_or_empty_cache_is_made_again(tmp_path, monkeypatch):
    def run():
        address = compiling.compile_to_address(add_a_constant, [numba.int64])
        assert ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(1) == 0x1234568

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    run()
    (file,) = tmp_path.rglob("*.cache")
    whole = file.read_bytes()
    for damaged in (b"", whole[:500], whole.replace(b"\x67\x45\x23\x01", b"\x66\x45\x23\x01")):
        file.write_bytes(damaged)
        run()
        assert file.read_bytes() != damaged
    monkeypatch.setattr(compiling.CFunc, "_compile_uncached", None)
    run()


@pytest.fixture
def first_load(monkeypatch, tmp_path):
    """As in a process on a machine where the kernels have not been checked yet."""
    monkeypatch.setattr(backend, "_cpu_operations", cache(backend._cpu_operations.__wrapped__))
    entry = type("Entry", (self_check.CacheEntry,), {"_path": tmp_path / "passed"})
    monkeypatch.setattr(self_check, "CacheEntry", entry)
    monkeypatch.setattr(backend, "log", Mock())
    monkeypatch.delenv("GESTURE_JAX_CPU_KERNELS", raising=False)


def test_the_check_runs_every_kernel_inside_a_trace_and_only_once(first_load, monkeypatch):
    start = Mock(wraps=ffi._start)
    monkeypatch.setattr(ffi, "_start", start)
    jax.eval_shape(lambda x: backend.operations().affine(x, 1, 0), normal(2, 3))
    assert type(backend.operations()) is type(CPU)
    kernels = [each for each in gc.get_objects() if type(each) is ffi.Kernel]
    assert {call.args[0] for call in start.call_args_list} == {0, *(kernel.index for kernel in kernels)}
    start.reset_mock()
    self_check.checked_operations()
    assert not start.called


@pytest.mark.parametrize(
    ("owner", "name", "value", "cause"),
    [
        (winograd, "_OUTPUT", 1.01 * winograd._OUTPUT, "convolution differs"),
        (ffi, "MAJOR", 1, "written for XLA's FFI 1."),
        (ffi, "_start", Mock(side_effect=OSError("no code\nmore")), "OSError: no code"),
    ],
)
def test_on_any_fault_the_portable_form_takes_over(first_load, monkeypatch, owner, name, value, cause):
    monkeypatch.setattr(owner, name, value)
    layer, x = Conv(4), normal(2, 5, 6)
    y, variables = jax.jit(layer.init_with_output)(jax.random.key(0), x)
    np.testing.assert_allclose(y, plain_conv(x, variables["params"]["kernel"], (1,), (1,)), atol=1e-5)
    assert type(backend.operations()) is type(PORTABLE)
    ((_, logged),) = (call.args for call in backend.log.warning.call_args_list)
    assert cause in logged and "\n" not in logged
    assert not self_check.CacheEntry("any").load()


def test_a_setting_turns_the_kernels_off(first_load, monkeypatch):
    monkeypatch.setenv("GESTURE_JAX_CPU_KERNELS", "0")
    assert type(backend.operations()) is type(PORTABLE)
    assert not backend.log.warning.called


def test_a_process_needs_no_folder_for_its_cache(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    in_new_process("assert CPU.power_sums(np.float32([[1], [2]])).tolist() == [[3], [5]]", **nowhere)


def test_a_process_may_end_during_a_kernel():
    turn = "lambda _, x: CPU.conv(x, normal(5, 5, 40, 40) / 32, (1, 1), (2, 2))"
    in_new_process(f"y = jax.jit(lambda x: jax.lax.fori_loop(0, 400, {turn}, x))(normal(8, 64, 64, 40))")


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
    "API_SCHEDULE": "Api, XLA_FFI_ThreadPool_Schedule",
    "API_NEW_FUTURE": "Api, XLA_FFI_Future_Create",
    "API_FINISH": "Api, XLA_FFI_Future_SetAvailable",
}


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")
def test_the_fields_lie_where_jaxlibs_header_has_them():
    claims = [f"offsetof(XLA_FFI_{field}) == 8 * {getattr(ffi, name)}" for name, field in FIELDS.items()]
    claims += [f"XLA_FFI_API_MAJOR == {ffi.MAJOR}", "sizeof(XLA_FFI_ThreadPool_Schedule_Args) == 40"]
    source = '#include "xla/ffi/api/c_api.h"\n' + "".join(f'_Static_assert({c}, "{c}");' for c in claims)
    command = ["gcc", "-fsyntax-only", "-x", "c", "-I", jax.ffi.include_dir(), "-"]
    subprocess.run(command, input=source, text=True, check=True)
