import cv2
import huggingface_hub
import jax
import numpy as np
import pytest
from encoder_outputs import STORED, pictures

from gesture_jax.errors import UserError
from gesture_jax.models.pretrained.adapt import resize_positions
from gesture_jax.models.pretrained.encoders import DINOV2, XCLIP


def encoded(encoder, pixels):
    weights = encoder.load(pixels.shape)
    inputs = np.float32((pixels - weights.mean) / weights.std)
    return np.asarray(jax.jit(encoder.module.apply)(weights.variables, inputs))


def test_dinov2_gives_the_originals_tokens():
    tokens, original = encoded(DINOV2, pictures(2, 112)), np.load(STORED)
    np.testing.assert_allclose(tokens[:, 0], original["dinov2_class"], atol=2e-4)
    np.testing.assert_allclose(tokens[:, 1:].mean(axis=1), original["dinov2_patches"], atol=2e-4)


def test_xclip_gives_the_originals_frame_and_video_embeddings():
    (frames,), original = encoded(XCLIP, pictures(8, 224)[None]), np.load(STORED)
    np.testing.assert_allclose(frames, original["xclip_frames"], atol=2e-4)
    np.testing.assert_allclose(frames.mean(axis=0), original["xclip_video"], atol=2e-4)


@pytest.mark.parametrize("side", [3, 7, 16])
def test_positions_are_resized_as_opencv_resizes_pictures(side):
    positions = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    grid = cv2.resize(positions[1:].reshape(7, 7, 2), (side, side), interpolation=cv2.INTER_CUBIC)
    expected = [positions[0], *grid.reshape(-1, 2)]
    np.testing.assert_allclose(resize_positions(positions, 1 + side**2), expected, atol=1e-5)


def test_an_unreachable_hub_gives_the_command_to_run_elsewhere(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"no route.*hf download facebook/dinov2-small model\.safetensors"):
        DINOV2.load((1, 112, 112, 3))
