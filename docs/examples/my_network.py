"""A network of your own: a plain Linen module.

gesture-jax main --plugin my_network.py --config my_videos:streams=skeleton_MyNetwork ...
"""

import flax.linen as nn
import jax

import gesture_jax as gj


@gj.register
class MyNetwork(nn.Module):
    takes = ("motion",)  # the sampling, which gives (clips, frames, joints, 4)

    num_classes: int
    dropout: float = 0.0  # the recipe sets it, and so does --config.streams.NAME.dropout

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        x = x.reshape(*x.shape[:2], -1)
        x = nn.relu(nn.Dense(64)(x))
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return nn.Dense(self.num_classes)(x.reshape(len(x), -1))
