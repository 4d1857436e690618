"""The published weights of the frozen encoders, DINOv2 and X-CLIP."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import flax.linen as nn
import jax
import numpy as np
from einops import rearrange

from gesture_jax.models.dinov2 import DinoV2
from gesture_jax.models.pretrained.adapt import resize_positions
from gesture_jax.models.pretrained.checkpoint import download, read_safetensors
from gesture_jax.models.pretrained.families import IMAGENET_MEAN, IMAGENET_STD
from gesture_jax.models.pretrained.load import TORCH_LEAVES, Key, Pretrained, Shape, fill
from gesture_jax.models.xclip import XClip


@dataclass(frozen=True, eq=False)
class Encoder:
    """A network, and the repository on the Hugging Face hub that has its weights."""

    module: nn.Module
    repository: str
    revision: str  # a commit, so that features stay the same whatever happens to the repository
    names: Mapping[str, str]  # what the checkpoint calls each part of our variables' paths
    unused: tuple[str, ...]  # the prefixes of its tensors that we do without

    def load(self, shape: Shape) -> Pretrained:
        """The weights for inputs of `shape`, which are square pictures."""
        advice = (
            f"Check the connection. Or run `hf download {self.repository} model.safetensors "
            f"--revision {self.revision}` on a machine that is online, and copy its Hugging Face cache here."
        )
        path = download(self.repository, "model.safetensors", advice, revision=self.revision)
        tensors = read_safetensors(path, self.unused)
        blank = jax.eval_shape(self.module.init, jax.random.key(0), jax.ShapeDtypeStruct(shape, np.float32))
        variables = fill(blank, tensors, self._name, _from_torch, origin=self.repository, spare=())
        return Pretrained(variables, IMAGENET_MEAN, IMAGENET_STD)

    def _name(self, key: Key) -> str:
        parts = re.sub(r"_(\d+)", r"/\1", "/".join(key[1:])).split("/")  # a block's number is a part too
        names = {**TORCH_LEAVES, **self.names}
        return ".".join(filter(None, (names.get(part, part) for part in parts)))


def _from_torch(key: Key, tensor: np.ndarray, shape: Shape) -> np.ndarray:
    if key[-1] == "kernel":
        tensor = rearrange(tensor, "o i ... -> ... i o")
    if key[-1] == "positions":
        tensor = resize_positions(tensor.reshape(-1, shape[1]), tokens=shape[0])
    return tensor.reshape(shape)  # Flax gives attention heads an axis of their own


# The first nine blocks of twelve, whose tokens tell hand shapes apart no worse than the last one's.
DINOV2 = Encoder(
    DinoV2(depth=9),
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    names={
        "tokens": "embeddings",
        "patches": "patch_embeddings.projection",
        "class_token": "cls_token",
        "positions": "position_embeddings",
        "block": "encoder.layer",
        "query": "attention.query",
        "key": "attention.key",
        "value": "attention.value",
        "out": "output.dense",
        "fc1": "mlp.fc1",
        "fc2": "mlp.fc2",
        "gain1": "layer_scale1.lambda1",
        "gain2": "layer_scale2.lambda1",
        "norm": "layernorm",
    },
    unused=("embeddings.mask_token", "encoder.layer.9.", "encoder.layer.10.", "encoder.layer.11."),
)

XCLIP = Encoder(
    XClip(),
    "microsoft/xclip-base-patch32",
    "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
    names={
        "tokens": "vision_model.embeddings",
        "patches": "patch_embedding",
        "class_token": "class_embedding",
        "positions": "position_embedding.weight",
        "first_norm": "vision_model.pre_layernorm",
        "block": "vision_model.encoder.layers",
        "message_norm": "message_ln",
        "message_attention": "message_attn",
        "frame": "",
        "norm1": "layer_norm1",
        "attention": "self_attn",
        "query": "q_proj",
        "key": "k_proj",
        "value": "v_proj",
        "out": "out_proj",
        "norm2": "layer_norm2",
        "fc1": "mlp.fc1",
        "fc2": "mlp.fc2",
        "last_norm": "vision_model.post_layernorm",
        "projection": "visual_projection",
        "times": "mit.position_embedding",
        "integration": "mit.encoder.layers.0",
    },
    unused=("text_", "prompts_", "logit_scale", "vision_model.embeddings.position_ids"),
)
