import numpy as np
import pytest

from gesture_jax.modalities.depth import DepthPixels
from gesture_jax.modalities.flow import FlowPixels
from gesture_jax.modalities.target_person import PartPixels
from gesture_jax.transforms import spatial, temporal
from gesture_jax.transforms.body import LAYOUTS, PALETTE, PARTS
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.pixels import DEPTH_REACH_MM, GreyPixels
from gesture_jax.transforms.sampler import Sampler, mirror_classes
from gesture_jax.transforms.sampling import Snippets, Track, Volume

BODY = Keypoints(LAYOUTS["h36m"])
WHOLE = {"size": 4, "scales": (1.0,), "test_scale": 1.0}


def numbered(length, *shape):
    return np.arange(length, dtype=np.uint8).reshape(-1, *[1] * len(shape)) * np.ones(shape, np.uint8)


@pytest.mark.parametrize(("length", "expected"), [(1, [0] * 4), (2, [0, 0, 1, 1]), (12, [1, 4, 7, 10])])
def test_a_volume_drops_or_repeats_the_nearest_frames(length, expected):
    views = Volume(frames=4, **WHOLE).views(numbered(length, 4, 4), GreyPixels(), False)
    assert views[0, :, 0, 0, 0].tolist() == expected


def test_training_snippets_cover_their_own_segments():
    rng = np.random.default_rng(0)
    starts = np.array([temporal.snippets(34, 3, 5, rng)[:, 0] for _ in range(300)])
    assert [set(column) for column in starts.T] == [set(range(start, start + 10)) for start in (0, 10, 20)]


def test_test_snippets_are_spread_over_a_short_clip():
    assert np.bincount(temporal.snippets(5, 25, 1).ravel()).tolist() == [5] * 5
    assert temporal.snippets(2, 3, 5).tolist() == [[0, 1, 1, 1, 1]] * 3


def test_flow_is_stacked_as_x_y_pairs_and_gives_250_votes():
    flow = numbered(5, 8, 10, 2) * 10 + np.array([0, 1], np.uint8)
    sampler = Sampler(
        Snippets(segments=3, test_segments=25, stack=5, test_crops=5, **WHOLE), FlowPixels(), (0, 1)
    )
    views = sampler.views(flow)
    assert views.shape == (250, 1, 4, 4, 10)
    assert views[0, 0, 0, 0].tolist() == [0, 1, 10, 11, 20, 21, 30, 31, 40, 41]
    assert views[-1, 0, 0, 0].tolist() == [255, 1, 245, 11, 235, 21, 225, 31, 215, 41]


def test_jittered_time_stays_inside_the_clip_and_runs_forward():
    rng = np.random.default_rng(0)
    for length in rng.integers(1, 200, 200):
        positions = temporal.resample(length, 16, 0.3, rng)
        assert positions[0] >= 0 and positions[-1] <= length - 1 and (np.diff(positions) >= 0).all()


def test_crop_sides_are_at_most_one_scale_apart():
    rng = np.random.default_rng(0)
    boxes = [spatial.random_box(256, 340, (1, 0.875, 0.75), rng) for _ in range(300)]
    pairs = {(a, b) for a in (256, 224, 192) for b in (256, 224, 192) if abs(a - b) <= 32}
    assert {(box.height, box.width) for box in boxes} == pairs
    assert all(box.top + box.height <= 256 and box.left + box.width <= 340 for box in boxes)


def test_a_crop_beyond_the_frame_is_padded_with_zeros():
    frames = np.arange(1, 5, dtype=np.uint8).reshape(1, 2, 2)
    assert spatial.crop(frames, spatial.Box(-1, 1, 3, 2), (3, 2))[0].tolist() == [[0, 0], [2, 0], [4, 0]]


def test_mirrored_parts_change_sides_and_colours():
    labels = np.array([[[PARTS.index("left_hand"), PARTS.index("head"), 0]]], np.uint8)
    shown = PartPixels().levels(PartPixels().mirror(labels))
    assert shown[0, 0].tolist() == PALETTE[[0, PARTS.index("head"), PARTS.index("right_hand")]].tolist()


@pytest.mark.parametrize("distance", [1000, 3500])
def test_depth_is_relative_to_the_body(distance):
    depth = np.full((1, 12, 12), distance, np.uint16)
    depth[0, 0, :3] = 0, distance - DEPTH_REACH_MM // 2, distance + 5000
    assert DepthPixels().levels(depth)[0, 0, :4, 0].tolist() == [0, 191, 1, 128]


def test_a_track_ignores_place_and_size_and_mirrors_its_joints():
    joints = np.random.default_rng(0).normal(size=(9, 17, 3))
    plain, moved, mirrored = (
        Track(frames=6).views(clip, BODY, mirror).reshape(6, 17, 3)
        for clip, mirror in ((joints, False), (joints * 1.3 + [1, 2, 3], False), (joints, True))
    )
    np.testing.assert_allclose(moved, plain, atol=1e-5)
    left, right = (LAYOUTS["h36m"].joints.index(f"{side}_wrist") for side in ("left", "right"))
    np.testing.assert_allclose(mirrored[:, left], plain[:, right] * [-1, 1, 1])


def test_centring_shrinks_the_mean_pose_and_keeps_the_movement():
    joints = np.random.default_rng(0).normal(size=(9, 17, 3))
    plain, centred = (Track(frames=9, centring=share).views(joints, BODY, False)[0] for share in (0, 0.8))
    np.testing.assert_allclose(centred.mean(0), 0.2 * plain.mean(0), atol=1e-5)
    np.testing.assert_allclose(np.diff(centred, axis=0), np.diff(plain, axis=0), atol=1e-5)


def test_a_class_is_mirrored_only_into_a_class_that_is_there():
    swaps = {"left": "right", "right": "left", "up_left": "up_right"}
    assert mirror_classes(["left", "right"], None) == (None, None)
    twins = mirror_classes(["left", "right", "wave", "up_left"], swaps)
    assert twins == (1, 0, 2, None)

    sampler, rng = Sampler(Volume(frames=1, **WHOLE), GreyPixels(), twins), np.random.default_rng(0)
    ramp = np.tile(np.arange(4, dtype=np.uint8), (1, 4, 1))

    def outcomes(label):
        examples = [sampler.example(ramp, label, rng) for _ in range(30)]
        return {(int(example["label"]), bool(example["input"][0, 0, 0, 0])) for example in examples}

    assert outcomes(0) == {(0, False), (1, True)}
    assert outcomes(3) == {(3, False)}
    assert len(sampler.views(ramp)) == 1


def test_every_depth_gets_the_level_that_whole_numbers_give():
    depth = np.full((1, 60, 60), 2500, np.uint16)
    depth[0, :, :20] = np.arange(1900, 3100).reshape(60, 20)
    expected = np.clip(128 + (2500 - depth.astype(int)) * 127 // DEPTH_REACH_MM, 1, 255)
    assert (DepthPixels().levels(depth)[..., 0] == expected).all()
