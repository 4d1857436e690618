"""Stacked LSTM layers in XLA's operations, time first. Gates: input, forget, candidate, output."""

from __future__ import annotations

from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import einsum

if TYPE_CHECKING:
    from jaxtyping import Array, Float

Layer = tuple[jax.Array, jax.Array, jax.Array]  # the input kernel, the bias and the recurrent kernel


def _seen(hidden: Float[Array, "*t layers b w"], rows: int) -> Float[Array, "*t layers b rows"]:
    """What each layer multiplies by its kernel: its own state, after that of the layer below if any."""
    if rows == hidden.shape[-1]:
        return hidden
    below = jnp.concatenate([jnp.zeros_like(hidden[..., :1, :, :]), hidden[..., :-1, :, :]], axis=-3)
    return jnp.concatenate([below, hidden], axis=-1)


def _scan(inputs: Array, kernel: Array) -> Array:
    def step(state: tuple[Array, Array], given: Array) -> tuple[tuple[Array, Array], Array]:
        cell, hidden = state
        gates = given + _seen(hidden, kernel.shape[1]) @ kernel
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


def layer_by_layer(x: Float[Array, "t b f"], layers: list[Layer]) -> Float[Array, "t b w"]:
    """Does the least arithmetic."""
    for kernel, bias, recurrent in layers:
        x = recur((x @ kernel + bias)[:, None], recurrent[None])[:, 0]
    return x


def wavefront(x: Float[Array, "t b f"], layers: list[Layer]) -> Float[Array, "t b w"]:
    """Takes the fewest steps: all layers run at once, each one frame behind the layer below."""
    (first, bias, recurrent), *upper = layers
    given = [x @ first + bias]
    given += [jnp.broadcast_to(bias, given[0].shape) for _, bias, _ in upper]
    # Zero inputs keep a layer's state at zero until its first frame arrives.
    inputs = [jnp.pad(one, ((lag, len(upper) - lag), (0, 0), (0, 0))) for lag, one in enumerate(given)]
    kernels = [(jnp.zeros_like(recurrent), recurrent), *((kernel, own) for kernel, _, own in upper)]
    hidden = recur(jnp.stack(inputs, axis=1), jnp.stack([jnp.concatenate(pair) for pair in kernels]))
    return hidden[len(upper) :, -1]
