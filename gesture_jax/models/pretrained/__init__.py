"""Starting a network from published weights, or from one of our own trained streams."""

from gesture_jax.models.pretrained.load import Pretrained, load_pretrained, transfer

__all__ = ["Pretrained", "load_pretrained", "transfer"]
