import cv2
import huggingface_hub
import numpy as np
import pytest
from encoder_outputs import STORED, pictures

from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.video import read_video
from gesture_jax.modalities.appearance.frozen import encode
from gesture_jax.modalities.appearance.handshape import BATCH, WIDTH, Crops, Handshape, crop_hands
from gesture_jax.modalities.appearance.scene import Scene
from gesture_jax.modalities.source import Source
from gesture_jax.models.pretrained.adapt import resize_positions
from gesture_jax.models.pretrained.encoders import DINOV2, XCLIP

RED, BLUE = (255, 0, 0), (0, 0, 255)


def two_hands(frames=20):
    """Black frames with a left hand that is a smooth pattern, and a right one that is red at its left."""
    video, hands = np.zeros((frames, 120, 200, 3), np.uint8), np.zeros((frames, 2, 21, 3), np.float32)
    video[:, 40:80, 130:170] = cv2.blur(pictures(1, 40)[0], (5, 5))
    video[:, 40:80, 30:50], video[:, 40:80, 50:70] = RED, BLUE
    hands[:, :, :, :2] = np.linspace([[129.5, 39.5], [29.5, 39.5]], [[169.5, 79.5], [69.5, 79.5]], 21, axis=1)
    return video, hands


def handshape(video, hands):
    return Handshape().compute(crop_hands(video, hands, frames=3))["handshape"]


def test_dinov2_gives_the_originals_tokens():
    (tokens,) = encode(DINOV2, pictures(1, 112), BATCH)
    np.testing.assert_allclose(tokens[:, ::4], np.load(STORED)["dinov2_tokens"], atol=5e-4)


def test_a_handshape_is_the_four_quarters_of_the_crops_middle():
    features = Handshape().compute(Crops(np.array([[False, True]]), pictures(1, 112)))["handshape"]
    patches = np.load(STORED)["dinov2_tokens"][1:].reshape(8, 8, -1)
    quarters = [patches[y : y + 2, x : x + 2].mean(axis=(0, 1)) for y in (2, 4) for x in (2, 4)]
    np.testing.assert_allclose(features[0, WIDTH::4], np.concatenate(quarters), atol=5e-4)


def test_xclip_gives_the_originals_frame_and_video_embeddings():
    (frames,), original = encode(XCLIP, pictures(8, 224)[None], batch=1), np.load(STORED)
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


def test_a_crop_holds_the_whole_hand_and_a_left_hand_is_flipped():
    video, hands = two_hands()
    hands[:, 0] = hands[:, 1]
    left, right = crop_hands(video, hands, frames=1).pictures
    np.testing.assert_array_equal(right[56, [5, 20, 92, 106]], [(0, 0, 0), RED, BLUE, (0, 0, 0)])
    np.testing.assert_array_equal(left, right[:, ::-1])


def test_crops_are_spread_over_the_frames_with_hands():
    video, hands = two_hands()
    video[:] = np.arange(20)[:, None, None, None]
    hands[:8], hands[17:], hands[:12, 0] = np.nan, np.nan, np.nan
    seen, crops = crop_hands(video, hands, frames=3)
    assert seen.tolist() == [[False, True], [True, True], [True, True]]
    assert crops[:, 0, 0, 0].tolist() == [9, 12, 12, 15, 15]


@pytest.mark.parametrize("scale", [0, 1, 10])
def test_a_hand_of_any_size_may_reach_out_of_the_frame(scale):
    video, hands = two_hands(frames=1)
    assert crop_hands(video, hands * scale - 60, frames=2).pictures.shape == (4, 112, 112, 3)


def test_a_clip_without_hands_is_refused():
    video, hands = two_hands()
    with pytest.raises(ClipError, match="no hand"):
        crop_hands(video, hands * np.nan, frames=8)


def test_a_hand_that_is_not_seen_is_zeros_and_leaves_the_other_as_it_was():
    video, hands = two_hands()
    both = handshape(video, hands)
    hands[:, 0] = np.nan
    left, right = np.hsplit(handshape(video, hands), 2)
    assert both.all() and not left.any()
    np.testing.assert_allclose(right, both[:, WIDTH:], atol=1e-4)


def test_mirrored_handshapes_are_those_of_the_mirrored_video():
    video, hands = two_hands()
    plain = handshape(video, hands)
    mirrored = handshape(video[:, :, ::-1], hands[:, ::-1] * [-1, 1, 1] + [199, 0, 0])
    assert np.abs(plain - mirrored).mean() > 1
    assert np.abs(Handshape.modalities["handshape"].mirror(plain) - mirrored).mean() < 0.05


def test_a_scene_is_the_clips_features_and_mirrors_into_its_mirror_images():
    clip, modality = pictures(8, 224), Scene.modalities["scene"]
    loaded = Scene().load({"video": Source(lambda _: clip.repeat(3, axis=0).repeat(2, axis=2), "wide")})
    original = np.load(STORED)["xclip_frames"]
    features = Scene().compute(loaded[:, :, ::-1])["scene"]
    assert np.abs(features[:, :512] - original).max() > 0.1
    np.testing.assert_allclose(modality.mirror(features)[:, :512], original, atol=2e-4)


def test_a_real_signs_hands_are_described(shared):
    producer = Handshape(frames=4)
    loaded = producer.load({"video": Source.file(shared / "wlasl100/book/69241.mp4", read_video)})
    features = producer.compute(loaded)["handshape"]
    assert features.shape == (4, 2 * WIDTH) and features.all(axis=1).sum() >= 2  # the sign takes both hands
    assert producer.tracked(producer.encode(loaded)) is None
