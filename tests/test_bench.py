import json

import jax
import jax.numpy as jnp
import pytest

from gesture_jax import bench
from gesture_jax.training.flops import count_flops


def test_flops_count_every_turn_of_a_loop_and_the_gradients():
    def loss(kernel, x):
        return jax.lax.conv(x, kernel, (2, 2), "SAME").sum()

    forward = 2 * (2 * 4 * 4) * (5 * 3 * 3 * 3)
    both = jax.make_jaxpr(jax.value_and_grad(loss, (0, 1)))(jnp.ones((5, 3, 3, 3)), jnp.ones((2, 3, 8, 8)))
    assert count_flops(both) == 3 * forward
    loop = jax.jit(lambda w, x: jax.lax.scan(lambda h, _: (h @ w, None), x, length=7))
    assert count_flops(jax.make_jaxpr(loop)(jnp.ones((4, 4)), jnp.ones((3, 4)))) == 7 * 2 * 3 * 4 * 4


def test_bench_needs_no_dataset(capsys):
    bench.main(["--config=utd_mhad:streams=skeleton,size=small", "--batch-size=8", "--seconds=0.1", "--json"])
    found = json.loads(capsys.readouterr().out)["streams"]["skeleton"]
    assert found["clips_per_s"] * found["step_s"] == pytest.approx(8)
    weights = 4 * 128 * (60 + 3 * 128)  # two layers of 128 units, on 20 joints
    assert found["flops_per_s"] * found["step_s"] == pytest.approx(6 * weights * 32 * 8, rel=0.1)
    assert found["peak_bytes"] > 3 * 4 * weights  # with Adam's two moments
