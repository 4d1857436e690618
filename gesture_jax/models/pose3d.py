"""Pose_3D (Hossain and Little, 2018), which lifts a few frames of 2D joints to 3D."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange

from gesture_jax.models.layers import MOMENTUM, Dropout

if TYPE_CHECKING:
    from jax.typing import DTypeLike
    from jaxtyping import Array, Float

    Carry = tuple[Float[Array, "b width"], Float[Array, "b width"]]  # the cell and its output

MAX_FRAMES = 32  # of a window; its steps are unrolled
OUTPUT_UNIT = 0.1  # metres; about how far joints vary


class NormLSTMCell(nn.Module):
    """An LSTM cell with layer normalisation on each gate and on the cell."""

    dtype: DTypeLike

    @nn.compact
    def __call__(self, carry: Carry, x: Float[Array, "b f"]) -> Carry:
        cell, hidden = carry
        gates = nn.Dense(4 * cell.shape[-1], use_bias=False, dtype=self.dtype)(jnp.hstack([x, hidden]))
        gates = nn.LayerNorm(feature_axes=(1, 2), dtype=jnp.float32)(
            rearrange(gates, "b (g w) -> b g w", g=4)
        )
        write, keep, candidate, read = jnp.unstack(gates, axis=1)
        cell = nn.sigmoid(keep + 1) * cell + nn.sigmoid(write) * nn.tanh(candidate)
        return cell, nn.sigmoid(read) * nn.tanh(nn.LayerNorm()(cell))


class Pose3D(nn.Module):
    """An encoder reads the window backwards. From its state a decoder adds to its own last pose, in turn."""

    width: int = 1024
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, points: Float[Array, "*b t j 2"], train: bool = False) -> Float[Array, "*b t j 3"]:
        """`points` are as `lifter_input` gives them. The result is in metres from the pelvis."""
        x = rearrange(points, "... t j c -> t (...) (j c)")
        x = nn.BatchNorm(not train, momentum=MOMENTUM, use_scale=False, use_bias=False, name="scaling")(x)
        encoder, decoder = (NormLSTMCell(self.dtype, name=name) for name in ("encoder", "decoder"))
        carry = (jnp.zeros((x.shape[1], self.width)),) * 2
        for frame in x[::-1]:
            carry = encoder(carry, frame)

        outputs = 3 * (points.shape[-2] - 1)
        head = nn.Dense(outputs, kernel_init=nn.initializers.zeros, name="head")
        pose, poses = jnp.zeros((x.shape[1], outputs)), []
        for _ in range(len(x)):
            carry = decoder(carry, pose)
            pose += head(Dropout()(carry[1], self.dropout, train))
            poses.append(pose)
        # A linear path spares the LSTMs from copying x and y through their state, which they learn slowly.
        direct = nn.Dense(outputs, use_bias=False, kernel_init=nn.initializers.zeros, name="shortcut")(x)
        mean = self.param("bias", nn.initializers.zeros, (outputs,))
        joints = OUTPUT_UNIT * (jnp.stack(poses) + direct) + mean
        joints = joints.swapaxes(0, 1).reshape(*points.shape[:-2], -1, 3)
        return jnp.concatenate([jnp.zeros_like(joints[..., :1, :]), joints], axis=-2)


pose3d_small = partial(Pose3D, width=128)
