"""Stacked LSTM, the network of the pose and skeleton streams. Gates: input, forget, candidate, output."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import einsum, rearrange

from gesture_jax.models.convolution import matrix
from gesture_jax.models.layers import classify

if TYPE_CHECKING:
    from jax.custom_derivatives import CustomVJPPrimal
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float

    from gesture_jax.models.layers import Output


@jax.custom_vjp
def _product(x: Float[Array, "*l n i"], kernel: Float[Array, "*l i o"]) -> Float[Array, "*l n o"]:
    """A CPU multiplies transposed matrices at half its speed, so the gradients first copy them."""
    return x @ kernel


def _product_forward(x: CustomVJPPrimal, kernel: CustomVJPPrimal) -> tuple[Array, tuple]:
    wanted = x.value.mT if kernel.perturbed else None, kernel.value.mT if x.perturbed else None
    return x.value @ kernel.value, jax.lax.optimization_barrier(wanted)


def _product_backward(transposed: tuple, dy: Array) -> tuple[Array | None, Array | None]:
    x, kernel = transposed
    return None if kernel is None else dy @ kernel, None if x is None else x @ dy


_product.defvjp(_product_forward, _product_backward, symbolic_zeros=True)


def _seen(hidden: Float[Array, "*t layers b w"], rows: int) -> Float[Array, "*t layers b rows"]:
    """What each layer multiplies by its kernel: its own state, after that of the layer below if any."""
    if rows == hidden.shape[-1]:
        return hidden
    below = jnp.concatenate([jnp.zeros_like(hidden[..., :1, :, :]), hidden[..., :-1, :, :]], axis=-3)
    return jnp.concatenate([below, hidden], axis=-1)


def _scan(inputs: Array, kernel: Array) -> Array:
    def step(state: tuple[Array, Array], given: Array) -> tuple[tuple[Array, Array], Array]:
        cell, hidden = state
        gates = given + _product(_seen(hidden, kernel.shape[1]), kernel)
        write, keep, candidate, read = jnp.split(gates.astype(cell.dtype), 4, axis=-1)
        cell = nn.sigmoid(keep) * cell + nn.sigmoid(write) * nn.tanh(candidate)
        hidden = (nn.sigmoid(read) * nn.tanh(cell)).astype(hidden.dtype)
        return (cell, hidden), hidden

    cell = jnp.zeros((*inputs.shape[1:-1], inputs.shape[-1] // 4))  # a running sum needs float32
    unroll = jax.default_backend() == "gpu"  # a GPU then launches all steps as one graph
    return jax.lax.scan(step, (cell, cell.astype(inputs.dtype)), inputs, unroll=unroll)[1]


@jax.custom_vjp
def recur(
    inputs: Float[Array, "t layers b gates"], kernel: Float[Array, "layers rows gates"]
) -> Float[Array, "t layers b w"]:
    """The hidden states. The kernel's gradient is one product over all steps, outside the loop."""
    return _scan(inputs, kernel)


def _forward(inputs: Array, kernel: Array) -> tuple[Array, tuple]:
    hidden, pull_back = jax.vjp(lambda inputs: _scan(inputs, kernel), inputs)
    return hidden, (pull_back, _seen(hidden[:-1], kernel.shape[1]))


def _backward(saved: tuple, gradient: Array) -> tuple[Array, Array]:
    pull_back, seen = saved
    (gates,) = pull_back(gradient)
    return gates, einsum(seen, gates[1:], "t l b r, t l b g -> l r g")


recur.defvjp(_forward, _backward)


class Weights(nn.Module):
    """One layer's input kernel, bias and recurrent kernel."""

    width: int

    @nn.compact
    def __call__(self, features: int) -> tuple[Array, Array, Array]:
        dense, gates = self.scope.push("input"), 4 * self.width  # type: ignore[union-attr]
        recurrent = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        return (
            dense.param("kernel", nn.initializers.lecun_normal(), (features, gates)),
            dense.param("bias", lambda _: jnp.repeat(jnp.array([0.0, 1, 0, 0]), self.width)),
            self.param("kernel", recurrent, (self.width, gates)),
        )


def layer_by_layer(x: Float[Array, "t b f"], layers: list[tuple[Array, ...]]) -> Float[Array, "t b w"]:
    """Does the least arithmetic."""
    for kernel, bias, recurrent in layers:
        given = _product(matrix(x), kernel) + bias
        x = recur(given.reshape(len(x), 1, x.shape[1], -1), recurrent[None])[:, 0]
    return x


def wavefront(x: Float[Array, "t b f"], layers: list[tuple[Array, ...]]) -> Float[Array, "t b w"]:
    """Takes the fewest steps: all layers run at once, each one frame behind the layer below."""
    (first, bias, recurrent), *upper = layers
    given = [x @ first + bias]
    given += [jnp.broadcast_to(bias, given[0].shape) for _, bias, _ in upper]
    # Zero inputs keep a layer's state at zero until its first frame arrives.
    inputs = [jnp.pad(one, ((lag, len(upper) - lag), (0, 0), (0, 0))) for lag, one in enumerate(given)]
    kernels = [(jnp.zeros_like(recurrent), recurrent), *((kernel, own) for kernel, _, own in upper)]
    hidden = recur(jnp.stack(inputs, axis=1), jnp.stack([jnp.concatenate(pair) for pair in kernels]))
    return hidden[len(upper) :, -1]


class LSTM(nn.Module):
    """LSTM layers, then the maximum of each unit over time."""

    num_classes: int
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    width: int = 256
    depth: int = 3

    @nn.compact
    def __call__(self, x: Float[Array, "b t f"], train: bool = False) -> Output:
        inputs = [x.shape[-1], *[self.width] * (self.depth - 1)]
        layers = [Weights(self.width, name=f"layer{n}")(size) for n, size in enumerate(inputs, 1)]
        x, layers = jax.tree.map(lambda array: array.astype(self.dtype), (x, layers))
        run = layer_by_layer if jax.default_backend() == "cpu" else wavefront
        features = run(rearrange(x, "b t f -> t b f"), layers).max(axis=0).astype(jnp.float32)
        return classify(features, self.num_classes, self.dropout, train), {"features": features}


lstm_small = partial(LSTM, width=128, depth=2)
