import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gesture_jax.models.convolution import accelerator_conv, plain_conv
from gesture_jax.models.cpu_convolution import cpu_conv
from gesture_jax.models.layers import Conv, max_pool
from gesture_jax.models.lstm import layer_by_layer, wavefront
from gesture_jax.models.pooling import blur, window_max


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
    "spectral": ((8, 6, 7, 3), (7, 3, 5, 3, 4), (1, 2, 2), (3, 1, 2)),
    "spectral, unpadded": ((6, 4, 5, 2), (5, 3, 3, 2, 4), (1, 1, 1), (0, 0, 0)),
    "uneven window": ((6, 7, 9, 2), (2, 1, 3, 2, 4), (3, 1, 2), (0, 0, 1)),
    "one frame": ((1, 4, 4, 1), (3, 3, 3, 1, 4), (2, 2, 2), (1, 1, 1)),
    "pointwise": ((5, 6, 7, 8), (1, 1, 1, 8, 12), (2, 2, 2), (0, 0, 0)),
    "groups merged into one": ((3, 5, 4, 16), (3, 3, 3, 4, 16), (1, 1, 1), (1, 1, 1)),
    "groups merged into several": ((4, 5, 6, 128), (3, 3, 3, 4, 128), (2, 2, 2), (1, 1, 1)),
    "groups too wide to merge": ((2, 4, 3, 64), (3, 3, 3, 32, 8), (1, 1, 1), (1, 1, 1)),
    "odd groups": ((3, 4, 5, 27), (3, 3, 3, 3, 18), (1, 1, 1), (1, 1, 1)),
    "grouped pointwise": ((3, 4, 5, 64), (1, 1, 1, 8, 16), (1, 1, 1), (0, 0, 0)),
    "image, unpadded": ((10, 9, 10), (3, 3, 10, 8), (2, 2), (0, 0)),
    "Winograd": ((3, 7, 6, 16), (3, 3, 3, 16, 4), (1, 1, 1), (1, 1, 1)),
    "Winograd, unpadded image": ((10, 9, 48), (3, 3, 48, 4), (1, 1), (0, 0)),
    "sequence": ((9, 12), (5, 12, 4), (2,), (2,)),
    "image, one row": ((5, 6, 8), (1, 7, 8, 4), (1, 1), (0, 3)),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
@pytest.mark.parametrize("rewritten", [cpu_conv, accelerator_conv])
def test_a_rewritten_convolution_equals_the_plain_one(rewritten, case):
    shape, kernel, *options = CONVOLUTIONS[case]
    fast, plain = (lambda x, k, conv=conv: conv(x, k, *options) for conv in (rewritten, plain_conv))
    assert_equal(
        fast, plain, normal(2, *shape), normal(*kernel), tolerance=5e-5 if "Winograd" in case else 1e-5
    )


def test_cpu_convolution_in_bfloat16_stays_close_to_float32():
    shape, kernel, *options = CONVOLUTIONS["groups merged into several"]
    assert_equal(
        lambda x, k: cpu_conv(x.astype(jnp.bfloat16), k.astype(jnp.bfloat16), *options),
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
def test_max_pooling_equals_flax(shape, options):
    assert_equal(lambda x: window_max(x, *options), lambda x: nn.max_pool(x, *options), normal(2, *shape, 3))


def test_blurring_equals_average_pooling():
    assert_equal(blur, lambda x: nn.avg_pool(x, (3, 3), padding="SAME"), normal(2, 5, 4, 3))


@pytest.mark.parametrize("ours", [layer_by_layer, wavefront])
def test_the_lstm_and_its_gradients_equal_a_plain_loop(ours):
    def plain(x, layers):
        for kernel, bias, recurrent in layers:
            cell, hidden = np.zeros((2, 3), np.float32), [np.zeros((2, 3), np.float32)]
            for frame in x:
                i, f, g, o = jnp.split(frame @ kernel + bias + hidden[-1] @ recurrent, 4, axis=-1)
                cell = nn.sigmoid(f) * cell + nn.sigmoid(i) * nn.tanh(g)
                hidden.append(nn.sigmoid(o) * nn.tanh(cell))
            x = jnp.stack(hidden[1:])
        return x

    def on_packed(run):
        return lambda x, first, rest: run(x, [(w[:-4], w[-4], w[-3:]) for w in (first, *rest)])

    assert_equal(on_packed(ours), on_packed(plain), normal(3, 2, 5), normal(9, 12), normal(2, 7, 12))


def test_tied_maxima_share_one_gradient():
    gradient = jax.jit(jax.grad(lambda x: max_pool(x, 3, 3).sum()))(np.ones((1, 3, 3, 3, 1), np.float32))
    assert gradient.sum() == pytest.approx(1)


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
