"""Depth, skeleton and table files."""

from functools import partial

import numpy as np
import pytest
import scipy.io
from recordings import (
    depth_frames,
    film,
    g3d_skeleton,
    joint_frames,
    msr_depth,
    msr_skeleton,
    ntu_skeleton,
    write,
    write_images,
    write_video,
)

from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.readers import at_rate, read_clip, read_depth, read_skeleton
from gesture_jax.formats.revisions import misread_by_first_release
from gesture_jax.formats.table import to_csv
from gesture_jax.formats.timing import Span
from gesture_jax.modalities.skeleton import Skeleton
from gesture_jax.modalities.source import Source
from gesture_jax.transforms.body import LAYOUTS, other_side
from gesture_jax.transforms.joints import fill_gaps

DEPTH, JOINTS = depth_frames(), joint_frames()


def test_depth_in_every_form(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"d_depth": DEPTH.transpose(1, 2, 0)})
    np.save(tmp_path / "a.npy", DEPTH)
    write(tmp_path / "a.BIN", msr_depth(DEPTH))
    write_images(tmp_path / "frames", DEPTH)
    write_images(tmp_path / "KinectOutput22/Depth", DEPTH * 8 + 5)
    write_video(tmp_path / "a.mkv", DEPTH, "ffv1", "gray16le")
    for name in ("a.mat", "a.npy", "a.BIN", "frames", "KinectOutput22/Depth", "a.mkv"):
        np.testing.assert_array_equal(read_depth(tmp_path / name), DEPTH)


def test_g3d_marks_invalid_depth(tmp_path):
    folder = write_images(tmp_path / "KinectOutput22/Depth", np.array([[[65528, 8001]]] * 2, np.uint16))
    assert read_depth(folder).tolist() == [[[0, 1000]]] * 2


def test_msr_frames_with_no_body_two_bodies_and_nan(tmp_path):
    first, bystander = JOINTS[0], JOINTS[1] + 5
    frames = [[first], [], [bystander, first + 0.2], [first + 0.3], [first + 0.4]]
    text = msr_skeleton(frames).replace(str((first + 0.3)[4, 0]), "-1.#QNAN")
    joints = read_skeleton(write(tmp_path / "a.txt", text))
    assert np.isnan(joints[1]).all() and np.isnan(joints[3, 4, 0])
    np.testing.assert_allclose(fill_gaps(joints), [first + step / 10 for step in range(5)], atol=1e-5)


def test_the_ntu_actor_is_the_body_that_moves(tmp_path):
    actor, chair = joint_frames(4, 25), joint_frames(1, 25, seed=1)[0]
    frames = [{72057594037931101: chair, 72057594037931102: body} for body in actor]
    joints = read_skeleton(write(tmp_path / "a.skeleton", ntu_skeleton([{}, *frames])))
    assert np.isnan(joints[0]).all()
    np.testing.assert_array_equal(joints[1:], actor)
    assert not misread_by_first_release("skeleton", tmp_path / "a.skeleton")


@pytest.mark.parametrize(
    ("actor_ids", "other_ids"),
    [
        ("aaaabbbb", "--------"),
        ("aab--ccc", "xxxxxxxx"),
        ("aaabbaaa", "-xxxxyyy"),
        ("aaaaxxxx", "xxxxaaaa"),
    ],
)
def test_ntu_actors_are_followed_through_changes_of_id(tmp_path, actor_ids, other_ids):
    steps = np.arange(8)[:, None, None] * [1, 0, 0]
    truth = joint_frames(1, 25) + np.array([0.05 * steps, 1 + 0.01 * steps])
    ids = np.array([list(actor_ids), list(other_ids)])
    truth[ids == "-"] = np.nan
    frames = [{ids[n, time]: truth[n, time] for n in (1, 0) if ids[n, time] != "-"} for time in range(8)]
    path = write(tmp_path / "a.skeleton", ntu_skeleton(frames))
    np.testing.assert_array_equal(read_skeleton(path), truth[0])
    np.testing.assert_array_equal(read_skeleton(path, both_actors=True), truth)
    assert misread_by_first_release("skeleton", path)


@pytest.mark.parametrize("shape", [(5, 21, 2), (5, 17, 4), (2, 5, 25, 3)])
def test_skeleton_arrays_pass_through_as_floats(tmp_path, shape):
    joints = np.arange(np.prod(shape)).reshape(shape)
    np.save(tmp_path / "a.npy", joints)
    np.testing.assert_array_equal(read_skeleton(tmp_path / "a.npy"), joints.astype(float), strict=True)


@pytest.mark.parametrize("array", [np.ones((5, 63)), np.ones((5, 3, 21)), film(3)])
def test_other_arrays_are_not_skeletons(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ClipError, match=r"save numbers as \(time, joints"):
        read_skeleton(tmp_path / "a.npy")


def test_long_skeletons_are_cut_before_the_limits_apply(tmp_path):
    joints = joint_frames(7000, 3)
    np.save(tmp_path / "a.npy", joints)
    np.save(tmp_path / "two.npy", [joints, joints])
    scipy.io.savemat(tmp_path / "a.mat", {"d_skel": joints.transpose(1, 2, 0)})
    for name in ("a.npy", "a.mat"):
        read = partial(read_skeleton, tmp_path / name, span=Span(130.3, 131.1))
        np.testing.assert_array_equal(read(), joints[3909:3933])
        np.testing.assert_array_equal(at_rate(read, 50)(), joints[6515:6555])
        np.testing.assert_array_equal(at_rate(partial(read, fps=10), 50)(), joints[1303:1311])
        with pytest.raises(UserError, match=r"7000 frames last 116\.67 s at 60"):
            at_rate(read, 60)()
        with pytest.raises(ClipError, match="more than 6000"):
            read_skeleton(tmp_path / name)
    np.testing.assert_array_equal(read_skeleton(tmp_path / "two.npy", Span(233, 234)), [joints[6990:]] * 2)
    assert at_rate(lambda: joints, 50)() is joints


def test_depth_and_frame_folders_are_cut(tmp_path):
    depth, span = depth_frames(12), Span(0.3, 0.7)
    np.save(tmp_path / "a.npy", depth)
    write(tmp_path / "a.bin", msr_depth(depth))
    write_images(tmp_path / "depth", depth)
    write_video(tmp_path / "a.mkv", depth, "ffv1", "gray16le")
    for name in ("a.npy", "a.bin", "depth", "a.mkv"):
        np.testing.assert_array_equal(read_depth(tmp_path / name, span, fps=10), depth[3:7])
    np.testing.assert_array_equal(read_clip(write_images(tmp_path / "rgb", film()), span=span), film()[9:])


def test_a_skeleton_without_a_body_is_refused(tmp_path):
    paths = [
        write(tmp_path / "a.skeleton", ntu_skeleton([{}, {}])),
        write(tmp_path / "b.skeleton", ntu_skeleton([])),
        write(tmp_path / "a.txt", msr_skeleton([[], []])),
        write(tmp_path / "xml/Skeleton 1.xml", g3d_skeleton([])).parent,
    ]
    for path in paths:
        with pytest.raises(ClipError, match="no body in any frame"):
            producer = Skeleton("kinect_v2" if path.suffix == ".skeleton" else "kinect_v1")
            producer.compute(producer.load({"skeleton": Source.file(path, read_skeleton)}))


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.7])
def test_truncated_files_are_named(tmp_path, share):
    scipy.io.savemat(tmp_path / "a.mat", {"d_skel": JOINTS.transpose(1, 2, 0)})
    np.save(tmp_path / "a.npy", JOINTS)
    write(tmp_path / "a.txt", msr_skeleton(JOINTS[:, None]))
    write(tmp_path / "a.skeleton", ntu_skeleton([{1: body} for body in joint_frames(4, 25)]))
    write(tmp_path / "a.bin", msr_depth(DEPTH))
    for path in list(tmp_path.iterdir()):
        read = read_depth if path.suffix == ".bin" else read_skeleton
        assert len(read(path)) >= 3
        write(path, path.read_bytes()[: int(share * path.stat().st_size)])
        with pytest.raises(ClipError, match=path.name):
            read(path)


def test_arrays_of_objects_are_not_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(ClipError, match="Python objects"):
        read_skeleton(tmp_path / "a.npy")


def test_real_skeletons_stand_as_their_layout_says(shared):
    for name, layout, frames in [
        ("msr_daily/a01_s01_e01_skeleton.txt", "kinect_v1", 129),
        ("g3d", "kinect_v1", 1),
        ("utd_mhad/Skeleton/a1_s1_t1_skeleton.mat", "utd_mhad", 48),
    ]:
        joints, layout = read_skeleton(shared / name), LAYOUTS[layout]
        height = dict(zip(layout.joints, joints[0, :, 1], strict=True))
        assert len(joints) == frames
        assert height["head"] > height["thorax"] > height["pelvis"] > height["left_ankle"]
        assert np.linalg.norm(joints[0] - joints[0, list(layout.parents)], axis=-1).max() < 0.65


def test_kinect_v2_sides():
    assert other_side(LAYOUTS["kinect_v2"].joints) == [
        0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 16, 17, 18, 19, 12, 13, 14, 15, 20, 23, 24, 21, 22,
    ]  # fmt: skip


def test_written_tables_hold_no_formulas():
    assert to_csv(["id", "x"], [["=1+1", -2]]) == "id,x\r\n'=1+1,-2\r\n"
