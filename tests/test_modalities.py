import cv2
import numpy as np
import pytest

from gesture_jax.formats.encoding import EncodedFrames
from gesture_jax.modalities.depth import Depth
from gesture_jax.modalities.flow import BOUND, Flow, FlowPixels
from gesture_jax.modalities.producer import Source
from gesture_jax.modalities.rgb import Rgb, crop_to_motion
from gesture_jax.modalities.saliency import frequency_tuned


def stored(producer, frames):
    """The producer's one modality, as the loader would decode it."""
    ((name, data),) = producer.encode(producer.load({producer.needs: Source(lambda *_: frames, "")})).items()
    return EncodedFrames(data, producer.codecs[name])[np.arange(len(data))]


def drifting(right, down):
    noise = np.random.default_rng(0).random((64, 80, 3))
    texture = cv2.normalize(cv2.GaussianBlur(noise, None, 2), None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    return np.array([np.roll(texture, (step * down, step * right), (0, 1)) for step in range(3)])


def pixels_moved(flow):
    return np.median(flow, axis=(0, 1, 2)) / 255 * 2 * BOUND - BOUND


@pytest.mark.parametrize("method", ["dis", "tvl1"])
def test_stored_flow_gives_the_shift_and_mirrors_like_the_video(method):
    video = drifting(right=3, down=-1)
    flow = stored(Flow(method=method), video)
    assert flow.shape == (2, 64, 80, 2)
    assert pixels_moved(flow) == pytest.approx([3, -1], abs=0.25)
    assert pixels_moved(FlowPixels().mirror(flow)) == pytest.approx([-3, -1], abs=0.25)


def test_a_single_frame_has_still_flow():
    assert pixels_moved(stored(Flow(), drifting(3, 0)[:1])) == pytest.approx([0, 0], abs=0.1)


def test_colours_keep_their_order():
    video = np.full((1, 16, 16, 3), (200, 100, 30), np.uint8)
    np.testing.assert_allclose(stored(Rgb(), video), video, atol=2)


def test_saliency_is_the_squared_lab_distance_to_the_mean():
    frame = np.zeros((10, 100, 3), np.uint8)
    frame[:, 60:80], frame[:, 80:] = 119, 255  # L is 0, 50 and 100, so the mean is 30
    # The blurred edge passes through the mean, or nearly, which makes the least distance about 0.
    assert frequency_tuned(frame)[5, [10, 70, 90]] == pytest.approx(
        255 * np.array([30, 20, 70]) ** 2 / 70**2, abs=3
    )


def test_depth_keeps_every_millimetre():
    depth = np.random.default_rng(0).integers(1, 2**16, (2, 24, 32), dtype=np.uint16)
    np.testing.assert_array_equal(stored(Depth(), depth), depth)
    person = np.pad(depth[:, :, :8], [(0, 0), (8, 8), (40, 10)])
    cropped = stored(Depth(), person)
    assert set(np.unique(cropped)) == set(np.unique(person))
    assert (cropped > 0).mean() > 4 * (person > 0).mean()


def test_the_motion_crop_finds_what_moves():
    video = np.zeros((2, 100, 200, 3), np.uint8)
    assert crop_to_motion(video, 50).shape == (2, 50, 100, 3)
    video[1, 30:70, 140:180] = 255
    crop = crop_to_motion(video, 50)
    assert crop.shape == (2, 50, 50, 3) and 0.5 < (crop[1] > 0).mean() < 0.8
