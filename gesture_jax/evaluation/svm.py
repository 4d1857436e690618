"""Paper 1's baseline: a linear SVM on the streams' joined features."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float, Int

ITERATIONS = 100

StreamFeatures = Sequence[Float[np.ndarray, "clips width"]]  # one array for each stream


def _joined(features: StreamFeatures) -> np.ndarray:
    """Each stream's features scaled to length one, and a constant for the bias."""
    scaled = [part / np.maximum(np.linalg.norm(part, axis=1, keepdims=True), 1e-12) for part in features]
    return np.hstack([*scaled, np.ones((len(scaled[0]), 1))], dtype=np.float32)


@jax.jit
def _fit(x: Float[jax.Array, "clips width"], signs: Float[jax.Array, "clips classes"]) -> jax.Array:
    """LIBLINEAR's default problem, each class against the rest with a squared hinge, solved by L-BFGS."""
    solver = optax.lbfgs()

    def loss(weights: jax.Array) -> jax.Array:
        margins = signs * jnp.matmul(x, weights, precision="highest")
        return jnp.sum(weights**2) / 2 + jnp.sum(jax.nn.relu(1 - margins) ** 2)

    def step(_: int, carry: Any) -> Any:
        weights, state = carry
        value, grad = optax.value_and_grad_from_state(loss)(weights, state=state)
        updates, state = solver.update(grad, state, weights, value=value, grad=grad, value_fn=loss)
        return weights + updates, state

    weights = jnp.zeros((x.shape[1], signs.shape[1]))
    return jax.lax.fori_loop(0, ITERATIONS, step, (weights, solver.init(weights)))[0]


def svm_scores(
    train: StreamFeatures, labels: Int[np.ndarray, " clips"], test: StreamFeatures
) -> Float[np.ndarray, "tests classes"]:
    signs = np.where(labels[:, None] == np.arange(labels.max() + 1), 1, -1).astype(np.float32)
    return _joined(test) @ np.asarray(_fit(_joined(train), signs))
