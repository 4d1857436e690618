import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gesture_jax.models.convolution import plain_conv
from gesture_jax.models.cpu import winograd
from gesture_jax.models.cpu.operations import CpuOperations
from gesture_jax.models.layers import MOMENTUM, BatchNorm, Conv, max_pool
from gesture_jax.models.operations import AcceleratorOperations, Operations

CPU, ACCELERATOR, PORTABLE = CpuOperations(), AcceleratorOperations(), Operations()


def forms(*operations):
    return pytest.mark.parametrize("ours", operations, ids=lambda each: type(each).__name__)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def value_and_gradients(function, *inputs):
    @jax.jit
    def run(*inputs):
        y, pull_back = jax.vjp(function, *inputs)
        return y, *pull_back(normal(*y.shape).astype(y.dtype))

    return [np.asarray(array, np.float32) for array in run(*inputs)]


def assert_equal(fast, plain, *inputs, tolerance=1e-5):
    for ours, expected in zip(*(value_and_gradients(f, *inputs) for f in (fast, plain)), strict=True):
        assert ours.shape == expected.shape
        np.testing.assert_allclose(ours, expected, atol=tolerance * np.abs(expected).max())


CONVOLUTIONS = {  # input without its batch axis, kernel, strides, padding
    "dense": ((4, 6, 5, 8), (3, 3, 3, 8, 12), (1, 1, 1), (1, 1, 1)),
    "strided": ((5, 8, 7, 8), (3, 3, 3, 8, 12), (2, 2, 2), (1, 1, 1)),
    "stem": ((4, 12, 11, 3), (7, 7, 7, 3, 8), (1, 2, 2), (3, 3, 3)),
    "several blocks each way": ((40, 41, 70), (3, 3, 70, 150), (1, 1), (1, 1)),
    "strided and padded": ((5, 8, 7, 20), (3, 2, 3, 20, 12), (2, 3, 2), (1, 1, 2)),
    "grouped stem": ((3, 5, 4, 6), (3, 3, 3, 3, 4), (1, 1, 1), (1, 1, 1)),
    "uneven window": ((6, 7, 9, 2), (2, 1, 3, 2, 4), (3, 1, 2), (0, 0, 1)),
    "one frame": ((1, 4, 4, 1), (3, 3, 3, 1, 4), (2, 2, 2), (1, 1, 1)),
    "pointwise": ((5, 6, 7, 8), (1, 1, 1, 8, 12), (2, 2, 2), (0, 0, 0)),
    "groups merged into one": ((3, 5, 4, 16), (3, 3, 3, 4, 16), (1, 1, 1), (1, 1, 1)),
    "groups merged into several": ((4, 5, 6, 128), (3, 3, 3, 4, 128), (2, 2, 2), (1, 1, 1)),
    "groups too wide to merge": ((2, 4, 3, 64), (3, 3, 3, 32, 8), (1, 1, 1), (1, 1, 1)),
    "odd groups": ((3, 4, 5, 27), (3, 3, 3, 3, 18), (1, 1, 1), (1, 1, 1)),
    "grouped pointwise": ((3, 4, 5, 64), (1, 1, 1, 8, 16), (1, 1, 1), (0, 0, 0)),
    "image, unpadded": ((10, 9, 10), (3, 3, 10, 8), (2, 2), (0, 0)),
    "Winograd": ((5, 15, 14, 48), (3, 3, 3, 48, 80), (1, 1, 1), (1, 1, 1)),
    "Winograd, unpadded image": ((30, 29, 80), (3, 3, 80, 96), (1, 1), (0, 0)),
    "Winograd, grouped": ((4, 16, 15, 64), (3, 3, 3, 32, 64), (1, 1, 1), (1, 1, 1)),
    "window too long for masks": ((70, 4), (65, 4, 4), (1,), (32,)),
    "sequence": ((9, 12), (5, 12, 4), (2,), (2,)),
    "image, one row": ((5, 6, 8), (1, 7, 8, 4), (1, 1), (0, 3)),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
@forms(CPU, ACCELERATOR, PORTABLE)
def test_a_rewritten_convolution_equals_the_plain_one(ours, case):
    shape, kernel, *options = CONVOLUTIONS[case]
    assert winograd.pays(normal(2, *shape), normal(*kernel), *options) == ("Winograd" in case)
    fast, plain = (lambda x, k, conv=conv: conv(x, k, *options) for conv in (ours.conv, plain_conv))
    assert_equal(
        fast, plain, normal(2, *shape), normal(*kernel), tolerance=5e-5 if "Winograd" in case else 1e-5
    )


def test_cpu_convolution_in_bfloat16_stays_close_to_float32():
    shape, kernel, *options = CONVOLUTIONS["groups merged into several"]
    assert_equal(
        lambda x, k: CPU.conv(x.astype(jnp.bfloat16), k.astype(jnp.bfloat16), *options),
        lambda x, k: plain_conv(x, k, *options),
        normal(2, *shape),
        normal(*kernel),
        tolerance=0.02,
    )


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((4, 6, 8), ((2, 2, 2), (2, 2, 2), ((0, 0), (0, 0), (0, 0)))),
        ((3, 7, 7), ((1, 2, 2), (1, 2, 2), ((0, 0), (1, 0), (1, 0)))),
        ((5, 8, 7), ((3, 3, 3), (2, 2, 2), ((1, 1), (1, 1), (1, 1)))),
        ((8, 9), ((3, 3), (2, 2), ((0, 0), (0, 0)))),
    ],
)
@forms(CPU, PORTABLE)
def test_max_pooling_equals_flax(ours, shape, options):
    x = normal(2, *shape, 19)
    assert_equal(lambda x: ours.window_max(x, *options), lambda x: nn.max_pool(x, *options), x)


def test_max_pooling_finds_the_maximum_of_more_taps_than_a_byte_counts():
    x = np.eye(460, dtype=np.float32)[None] + normal(1, 460, 460) / 100  # each place wins in some channel
    options = (260,), (200,), ((0, 0),)
    assert_equal(lambda x: PORTABLE.window_max(x, *options), lambda x: nn.max_pool(x, *options), x)


@forms(CPU, PORTABLE)
def test_max_pooling_passes_a_nan_on(ours):
    x = np.float32([1, np.nan, 2, 3, 5, 4]).reshape(1, 6, 1)
    np.testing.assert_array_equal(ours.window_max(x, (3,), (3,), ((0, 0),)).ravel(), [np.nan, 5])


@forms(CPU, PORTABLE)
@pytest.mark.parametrize("channels", [3, 48])
def test_blurring_equals_average_pooling(ours, channels):
    assert_equal(ours.blur, lambda x: nn.avg_pool(x, (3, 3), padding="SAME"), normal(2, 5, 4, channels))


@pytest.mark.parametrize("backend", ["cpu", "tpu"])
@pytest.mark.parametrize("train", [False, True])
def test_batch_norm_and_its_statistics_equal_flax(backend, train, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    statistics = {"mean": normal(20), "var": normal(20) ** 2 + 1}

    def through(layer, *flags):
        def run(x, params):
            variables = {"params": {"scale": params[0], "bias": params[1]}, "batch_stats": statistics}
            y, updated = layer.apply(variables, x, *flags, mutable=True)
            return jnp.vstack([y.reshape(-1, 20), *jax.tree.leaves(updated["batch_stats"])])

        return run

    ours, flax = BatchNorm(1e-3, 1.0, frozen=False), nn.BatchNorm(not train, momentum=MOMENTUM, epsilon=1e-3)
    assert_equal(
        through(ours, train), through(flax), normal(4, 60, 70, 20) + 2, normal(2, 20), tolerance=3e-5
    )


@forms(CPU, ACCELERATOR, PORTABLE)
@pytest.mark.parametrize(("batch", "width", "size"), [(2, 3, 1), (19, 37, 0.2), (3, 16, 30)])
def test_the_lstm_and_its_gradients_equal_a_plain_loop(ours, batch, width, size):
    def plain(x, layers):
        for kernel, bias, recurrent in layers:
            cell, hidden = np.zeros((batch, width), np.float32), [np.zeros((batch, width), np.float32)]
            for frame in x.swapaxes(0, 1):
                i, f, g, o = jnp.split(frame @ kernel + bias + hidden[-1] @ recurrent, 4, axis=-1)
                cell = nn.sigmoid(f) * cell + nn.sigmoid(i) * nn.tanh(g)
                hidden.append(nn.sigmoid(o) * nn.tanh(cell))
            x = jnp.stack(hidden[1:], axis=1)
        return x

    def on_packed(run):
        return lambda x, first, rest: run(
            x, [(w[: -width - 1], w[-width - 1], w[-width:]) for w in (first, *rest)]
        )

    weights = normal(6 + width, 4 * width), normal(2, 2 * width + 1, 4 * width)
    inputs = size * normal(batch, 3, 5), *(min(size, 1) * each for each in weights)  # large ones saturate
    assert_equal(on_packed(ours.lstm), on_packed(plain), *inputs, tolerance=1e-5 * max(size, 1))


@forms(CPU, PORTABLE)
def test_the_first_of_tied_maxima_gets_the_gradient(ours):
    gradient = jax.grad(lambda x: ours.window_max(x, (2, 2), (2, 2), ((0, 0), (0, 0))).sum())
    assert gradient(jnp.ones((1, 2, 2, 1))).ravel().tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("backend", ["cpu", "tpu"])
def test_the_layers_equal_flax_on_every_backend(backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    params = {"kernel": normal(3, 3, 3, 2, 8), "bias": normal(8)}

    def ours(x, kernel):
        layer = Conv(8, 3, (1, 2, 2), groups=2, use_bias=True)
        return max_pool(layer.apply({"params": {**params, "kernel": kernel}}, x), 3, 2, 1)

    def flax(x, kernel):
        layer = nn.Conv(8, (3, 3, 3), (1, 2, 2), padding=1, feature_group_count=2)
        y = layer.apply({"params": {**params, "kernel": kernel}}, x)
        return nn.max_pool(y, (3, 3, 3), (2, 2, 2), [(1, 1)] * 3)

    x = normal(2, 4, 8, 8, 4)
    assert_equal(ours, flax, x, params["kernel"])
