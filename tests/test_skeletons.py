"""Joints of any number and form, from the file to the network's input."""

import json
from dataclasses import replace

import numpy as np
import pytest
from recordings import joint_frames, ntu_skeleton, write

from data_builders.synthetic import Synthetic
from gesture_jax import Keypoints, Layout
from gesture_jax.errors import ClipError
from gesture_jax.inference.inputs import as_inputs
from gesture_jax.modalities.hands.producer import HANDS, HOLISTIC
from gesture_jax.modalities.skeleton import Skeleton
from gesture_jax.models.geometric import features
from gesture_jax.models.stgcn import adjacency
from gesture_jax.transforms.anatomy import infer_layout
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.sampling import Motion, Track

H36M = LAYOUTS["h36m"]
ARM = Layout.of(shoulder="shoulder", elbow="shoulder", wrist="elbow")


@pytest.fixture(scope="module")
def bodies():
    return [clip.inputs["skeleton"].read() for clip in Synthetic.find_clips("")[::5]]


def fitted(clips, **settings):
    return Skeleton(**settings).fitted([as_inputs(skeleton=clip) for clip in clips])


def made(producer, clip):
    return producer.compute(producer.load(as_inputs(skeleton=clip)))["skeleton"]


def in_pixels(body):
    return np.concatenate([body[..., :2] * [200, -200] + 300, np.full((*body.shape[:2], 1), 0.9)], axis=-1)


def test_twins_and_bones_are_found_in_any_order_of_the_joints(bodies):
    order = np.random.default_rng(0).permutation(17)
    layout = infer_layout([body[:, order] for body in bodies])
    assert order[layout.twins].tolist() == np.array(H36M.twins)[order].tolist()
    bones = {frozenset((order[joint], order[parent])) for joint, parent in enumerate(layout.parents)}
    for name in ("left_wrist", "right_wrist", "left_ankle", "right_ankle"):
        assert {joint := H36M.joints.index(name), H36M.parents[joint]} in bones


def test_real_twins_are_found_and_a_hand_has_none(shared):
    from scipy.io import loadmat

    files = sorted((shared / "utd_mhad/Skeleton").glob("*_s1_t1_*.mat"))
    clips = [loadmat(file)["d_skel"].transpose(2, 0, 1) for file in files]
    assert infer_layout(clips).twins == LAYOUTS["utd_mhad"].twins
    hands = [clip[:, 1] for clip in np.load(shared / "reference/hands_outputs.npz").values()]
    assert infer_layout([np.pad(hand, ((0, 0), (0, 0), (0, 1))) for hand in hands]).twins == list(range(21))


def test_the_form_of_the_joints_is_taken_from_the_clips(bodies):
    assert fitted(bodies).settings == {"layout": "h36m"}
    forms = {
        (2, False, 1): [body[..., :2] for body in bodies],
        (2, True, 1): [in_pixels(body) for body in bodies],
        (3, True, 1): [np.concatenate([body, np.ones((len(body), 17, 1))], -1) for body in bodies],
        (3, False, 2): [np.stack([body, body + 1]) for body in bodies],
    }
    for form, clips in forms.items():
        layout = (producer := fitted(clips, layout="h36m")).joints
        assert (layout.axes, layout.confidence, layout.people, layout.joints) == (*form, H36M.joints)
        frames = made(producer, clips[0])
        assert frames.shape == (len(bodies[0]), 17 * layout.people, 3 + layout.confidence)
        first = np.array(clips[0], ndmin=4)[0, ..., : layout.axes]
        np.testing.assert_allclose(frames[:, :17, : layout.axes], first, rtol=1e-6)


def test_a_layout_is_read_from_json(tmp_path):
    path = write(tmp_path / "arm.json", json.dumps({"shoulder": None, "elbow": "shoulder", "wrist": "elbow"}))
    assert Skeleton(str(path)).joints == ARM
    for text, cause in (
        ('{"a": "b", "b": "a"}', "circle"),
        ('{"a": "c"}', "not a joint"),
        ("[1]", "not a layout"),
    ):
        with pytest.raises(ValueError, match=cause):
            Skeleton(str(write(path, text)))


def test_both_ntu_actors_are_kept_and_a_lone_one_has_no_partner(tmp_path):
    main, other = joint_frames(6, 25), 5 + joint_frames(6, 25, seed=1) / 10
    two = write(
        tmp_path / "two.skeleton", ntu_skeleton([{1: a, 2: b} for a, b in zip(main, other, strict=True)])
    )
    one = write(tmp_path / "one.skeleton", ntu_skeleton([{1: a} for a in main]))
    producer = fitted([one, two], layout="kinect_v2")
    np.testing.assert_allclose(made(producer, two), np.concatenate([main, other], axis=1), atol=1e-5)
    assert np.isnan(made(producer, one)[:, 25:]).all()


def test_gaps_are_marked_and_have_a_limit(bodies):
    producer, body = Skeleton(), bodies[0][:20].copy()
    body[5:10] = 0
    encoded = producer.encode(producer.load(as_inputs(skeleton=body)))
    assert producer.tracked(encoded) == 0.75 and np.isnan(made(producer, body)[5:10]).all()
    body[1:-1, 3:] = np.nan
    with pytest.raises(ClipError, match="positions are missing"):
        made(producer, body)


def test_a_root_at_the_origin_is_not_a_missing_joint(bodies):
    assert np.isfinite(made(Skeleton(), bodies[0] - bodies[0][:, :1])).all()


def test_other_axes_are_refused_at_prediction(bodies):
    producer, body = fitted(bodies), bodies[0]
    producer.check_new({"skeleton": body[..., [2, 1, 0]]})  # turned about the up axis
    for other in (body[..., [0, 2, 1]], body * [1, -1, 1], body[..., [1, 0, 2]]):
        with pytest.raises(ClipError, match="up axis"):
            producer.check_new({"skeleton": other})
    with pytest.raises(ClipError, match="17 joints in 2D with a confidence, not 17 joints in 3D"):
        made(producer, in_pixels(body))


@pytest.mark.parametrize("sampling", [Track(frames=9), Motion(frames=9)])
def test_a_gap_keeps_its_time_and_empty_ends_are_cut(sampling):
    clip = np.zeros((13, 3, 3), np.float32)
    clip[..., 0], clip[..., 1] = np.arange(13)[:, None], [0, 1.5, 3]  # the mean bone is 1, with the root's 0
    clip[[0, 1, 4, 5, 6, 11, 12]] = np.nan
    view = sampling.views(clip, Keypoints(ARM), False).reshape(9, 3, -1)
    shown = [0, 1, 5, 6, 7, 8]
    np.testing.assert_allclose(view[shown, 0, 0] - view[0, 0, 0], shown, atol=1e-3)
    if isinstance(sampling, Motion):
        assert not view[2:5].any() and view[shown, :, 3].all()


def test_a_tracker_may_drop_two_frames_in_three():
    clip = np.float32(np.arange(10)[:, None, None] + joint_frames(1, 3))
    sparse = np.where(np.arange(10)[:, None, None] % 3, np.nan, clip)
    whole, bridged = (Motion(frames=8).views(each, Keypoints(ARM), False) for each in (clip, sparse))
    np.testing.assert_allclose(bridged, whole, atol=1e-4)


def test_hands_are_placed_by_the_body_whichever_are_seen():
    clip = np.random.default_rng(0).normal(size=(8, len(HOLISTIC.joints), 3)).astype(np.float32)
    left = np.array(HOLISTIC.roots) == HOLISTIC.joints.index("left_wrist")
    both, one = (
        Motion(frames=8).views(each, Keypoints(HOLISTIC), False)[0]
        for each in (clip, np.where(left[:, None], np.nan, 3 * clip + 5))
    )
    np.testing.assert_allclose(one[:, ~left], both[:, ~left], atol=1e-3)
    assert not one[:, left].any()


def test_mirroring_hands_swaps_them():
    clip = np.random.default_rng(0).normal(size=(8, 42, 3)).astype(np.float32)
    clip[:, :21] = np.nan
    plain, mirrored = (Motion(frames=8).views(clip, Keypoints(HANDS), side)[0] for side in (False, True))
    np.testing.assert_allclose(mirrored[:, :21], plain[:, 21:] * [-1, 1, 1, 1], atol=1e-5)
    assert not mirrored[:, 21:].any()


def test_augmented_2d_joints_stay_flat():
    sampling = Motion(frames=4, degrees=30, stretch=0.2, reach=0.3, offset=0.3)
    content, clip = Keypoints(replace(ARM, axes=2)), joint_frames(5, 3) * [1, 1, 0]
    batch = sampling.finish([sampling.draft(clip, content, False, np.random.default_rng(0))], content)
    assert batch[..., :2].all() and not batch[..., 2].any()


def test_geometric_features_by_hand():
    frame = [[0, 0, 0, 1], [0, 1.2, 0, 1], [1.8, 1.2, 0, 1]]  # the mean bone is 1
    _, bones, distances = (np.array(each[0, 0]) for each in features(np.float32([[frame] * 2]), ARM))
    np.testing.assert_allclose(bones[:9], [0, 0, 1, 0, 1, 0, 0, 0, 0], atol=0.01)
    np.testing.assert_allclose(distances[:3], np.array([1.2, np.hypot(1.2, 1.8), 1.8]) / 2 - 1, atol=1e-3)


def test_a_graph_joins_each_joint_to_its_children_and_its_parent():
    own, inward, outward = adjacency(Layout.of(hip="hip", left_knee="hip", right_knee="hip"))
    assert (np.float32([1, 2, 4]) @ np.stack([own, inward, outward])).tolist() == [
        [1, 2, 4],
        [3, 0, 0],
        [0, 1, 1],
    ]
