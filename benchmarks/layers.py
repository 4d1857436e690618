"""Times the CPU forms of convolution and pooling against XLA's own, and the small networks' gradients.

python -m benchmarks.layers
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from gesture_jax.models.convolution import Sizes, cpu_conv, plain_conv
from gesture_jax.models.pooling import cpu_max_pool, plain_max_pool
from gesture_jax.models.registry import NETWORKS

CONVOLUTIONS = {  # input, kernel, strides
    "7x7x7 stem": ((1, 8, 28, 28, 3), (7, 7, 7, 3, 64), (1, 2, 2)),
    "3x3x3, 16 to 32": ((16, 8, 12, 12, 16), (3, 3, 3, 16, 32), (1, 1, 1)),
    "3x3x3, 128 to 256": ((1, 4, 28, 28, 128), (3, 3, 3, 128, 256), (1, 1, 1)),
    "3x3x3, 32 groups of 4": ((1, 8, 28, 28, 128), (3, 3, 3, 4, 128), (1, 1, 1)),
    "1x1x1, 256 to 128": ((2, 8, 28, 28, 256), (1, 1, 1, 256, 128), (1, 1, 1)),
    "3x3, 64 to 96": ((6, 25, 25, 64), (3, 3, 64, 96), (1, 1)),
}
POOLED = (1, 16, 56, 56, 64)
BATCHES = {
    "c3d_small": (16, 16, 48, 48, 2),
    "resnext_small": (16, 16, 48, 48, 3),
    "inception_small": (16, 3, 64, 64, 10),
    "lstm_small": (16, 32, 180),
}


def normal(shape: Sizes) -> jax.Array:
    return jax.device_put(np.random.default_rng(0).normal(size=shape).astype(np.float32))


def seconds(function: Callable, *inputs: Any, runs: int = 3) -> tuple[float, float]:
    """The time to compile `function` with its gradients, and the best time to run them."""

    def forward_and_backward(*inputs: Any) -> Any:
        output, pull_back = jax.vjp(function, *inputs)
        return pull_back(output)

    start = time.perf_counter()
    compiled = jax.jit(forward_and_backward).lower(*inputs).compile()
    marks = [time.perf_counter()]
    for _ in range(runs):
        jax.block_until_ready(compiled(*inputs))
        marks.append(time.perf_counter())
    return marks[0] - start, min(np.diff(marks))


def compare(name: str, plain: Callable, fast: Callable, shapes: list[Sizes], **options: Any) -> None:
    inputs = [normal(shape) for shape in shapes]
    before, after = (seconds(partial(layer, **options), *inputs)[1] for layer in (plain, fast))
    size = " x ".join(map(str, shapes[0]))
    print(f"| {name} | {size} | {before * 1e3:.0f} | {after * 1e3:.0f} | {before / after:.1f} |", flush=True)


def time_network(name: str, shape: Sizes) -> None:
    module, x, key = NETWORKS[name](num_classes=27, dropout=0.3), normal(shape), jax.random.key(0)
    variables = jax.tree.map(lambda leaf: 0.1 * normal(leaf.shape), jax.eval_shape(module.init, key, x))

    def logits(params: dict, x: jax.Array) -> jax.Array:
        state, x = {**variables, "params": params}, jax.lax.stop_gradient(x)
        return module.apply(state, x, train=True, rngs={"dropout": key}, mutable="batch_stats")[0][0]

    compiling, step = seconds(logits, variables["params"], x, runs=10)
    print(f"| {name} | {' x '.join(map(str, shape))} | {compiling:.1f} | {len(x) / step:.0f} |", flush=True)


def main() -> None:
    print(f"JAX {jax.__version__} on {jax.default_backend()}, float32, forward plus backward\n")
    print("| Layer | Input | Plain, ms | CPU form, ms | Speed-up |\n|---|---|---|---|---|")
    for name, (shape, kernel, strides) in CONVOLUTIONS.items():
        padding = tuple(size // 2 for size in kernel[:-2])
        compare(name, plain_conv, cpu_conv, [shape, kernel], strides=strides, padding=padding)
    for size, margin in ((2, 0), (3, 1)):
        options = {"window": (size,) * 3, "strides": (2,) * 3, "padding": ((margin, margin),) * 3}
        compare(f"max pool {size}, stride 2", plain_max_pool, cpu_max_pool, [POOLED], **options)

    print("\n| Network | Batch | Compiling, s | Clips/s |\n|---|---|---|---|")
    for name, batch in BATCHES.items():
        time_network(name, batch)


if __name__ == "__main__":
    main()
