import os
import pickle
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from data_builders.synthetic_scene import GESTURES, MIRRORED, Scene
from data_builders.synthetic_scene.figure import Capsule
from data_builders.synthetic_scene.render import FOCAL_LENGTH, HEIGHT, WIDTH, rasterise
from gesture_jax.transforms.body import LAYOUTS, PARTS, other_side

LAYOUT = LAYOUTS["h36m"]
JOINT = {name: index for index, name in enumerate(LAYOUT.joints)}
WRISTS = [JOINT["left_wrist"], JOINT["right_wrist"]]
SCENES = [Scene(0, subject, gesture, 0) for subject, gesture in enumerate(GESTURES)]


def scenes(subjects, takes=1):
    return [Scene(0, s, gesture, take) for s in subjects for gesture in GESTURES for take in range(takes)]


def leading_wrist(scene):
    """The image track of the wrist that moves most."""
    tracks = scene.pixels()[:, WRISTS]
    return tracks[:, tracks.var(0).sum(-1).argmax()]


def wrist_paths(joints):
    paths = joints[:, WRISTS] - joints[:, [JOINT["thorax"]]]
    return cv2.resize(paths.reshape(len(paths), -1), (6, 16)).ravel()


def test_arrays_agree_in_shape():
    for scene in SCENES:
        frames = len(scene.video())
        assert 20 <= frames <= 36
        arrays = (scene.video(), scene.depth(), scene.parts(), scene.joints(), scene.pixels())
        assert [(array.shape, array.dtype) for array in arrays] == [
            ((frames, 120, 160, 3), np.uint8),
            ((frames, 120, 160), np.uint16),
            ((frames, 120, 160), np.uint8),
            ((frames, 17, 3), np.float32),
            ((frames, 17, 2), np.float32),
        ]


def test_another_process_renders_the_same_clip():
    script = "import pickle, sys; sys.stdout.buffer.write(pickle.load(sys.stdin.buffer).video().tobytes())"
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps(SCENES[1]),
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONHASHSEED": "random"},
    )
    assert np.array_equal(np.frombuffer(output, np.uint8), SCENES[1].video().ravel())


def test_every_field_changes_the_clip():
    fields = [(0, 0, "wave", 0), (1, 0, "wave", 0), (0, 1, "wave", 0), (0, 0, "clap", 0), (0, 0, "wave", 1)]
    assert len({Scene(*values).video()[0].tobytes() for values in fields}) == len(fields)


def test_unknown_gesture_is_refused():
    with pytest.raises(ValueError, match=r"'salute'.*swipe_left"):
        Scene(0, 0, "salute", 0)


def test_a_subject_keeps_their_bones_and_stays_in_view():
    for subject in range(12):
        joints = np.concatenate([scene.joints() for scene in scenes([subject])])
        assert np.ptp(np.linalg.norm(joints - joints[:, LAYOUT.parents], axis=-1), axis=0).max() < 1e-5
        pixels = np.concatenate([scene.pixels() for scene in scenes([subject])])
        assert (pixels > 4).all() and (pixels < [WIDTH - 4, HEIGHT - 4]).all()


def test_axes_follow_the_body_model():
    joints, pixels = SCENES[0].joints()[0], SCENES[0].pixels()[0]
    head, pelvis, left, right = (JOINT[name] for name in ("head", "pelvis", "left_hip", "right_hip"))
    assert joints[head, 1] > joints[pelvis, 1] and pixels[head, 1] < pixels[pelvis, 1]
    assert joints[left, 0] > joints[right, 0] and pixels[left, 0] > pixels[right, 0]
    assert 0 < joints[JOINT["nose"], 2] < joints[head, 2]


@pytest.mark.parametrize("scene", SCENES, ids=GESTURES)
def test_depth_and_parts_lie_on_the_joints(scene):
    depth, parts, joints = scene.depth(), scene.parts(), scene.joints()
    np.testing.assert_array_equal(depth > 0, parts > 0)
    assert set(np.unique(parts)) == set(range(len(PARTS)))

    x, y = scene.pixels().round().astype(int).transpose(2, 0, 1)
    under_joints = np.arange(len(x))[:, None], y, x
    in_front = joints[..., 2] - depth[under_joints] / 1000
    assert (depth[under_joints] > 0).all() and (in_front > 0).all() and np.median(in_front) < 0.13
    for side in ("left", "right"):
        at_wrist, at_ankle = (parts[under_joints][:, JOINT[f"{side}_{end}"]] for end in ("wrist", "ankle"))
        assert np.isin(at_wrist, [PARTS.index(f"{side}_{part}") for part in ("hand", "forearm")]).mean() > 0.7
        assert (at_ankle == PARTS.index(f"{side}_shin")).all()


def test_renderer_matches_ray_marching():
    """Two capsules that cross in depth, against a march along each ray to the nearest surface."""
    ends = np.array([[[-0.3, 0.0, 3.8], [0.3, 0.1, 4.2]], [[-0.2, -0.2, 4.1], [0.2, 0.3, 3.9]]])
    surface = rasterise([Capsule(start[None], end[None], 0.1, "torso", np.zeros(3)) for start, end in ends])

    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    rays = np.dstack([columns - (WIDTH - 1) / 2, (HEIGHT - 1) / 2 - rows, np.full_like(rows, FOCAL_LENGTH)])
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    points = np.zeros_like(rays)
    for _ in range(30):
        gaps = []
        for start, end in ends:
            along = np.clip((points - start) @ (end - start) / np.sum((end - start) ** 2), 0, 1)
            gaps.append(np.linalg.norm(points - start - along[..., None] * (end - start), axis=-1) - 0.1)
        points += rays * np.min(gaps, axis=0)[..., None]

    hit, drawn = np.min(gaps, axis=0) < 1e-3, surface.capsule[0] > 0
    both = hit & drawn
    assert both.sum() > 0.93 * (hit | drawn).sum()
    assert np.abs(surface.depth[0] - points[..., 2])[both].mean() < 0.01  # a pixel spans 0.024 m
    assert (surface.capsule[0] == np.argmin(gaps, axis=0) + 1)[both].mean() > 0.98


def test_only_the_video_shows_a_bystander_and_only_sometimes():
    def moves_beside_the_subject(scene):
        subject = cv2.dilate(scene.parts().max(0), np.ones((3, 3))) > 0
        return np.ptp(scene.video(), axis=0)[~subject].any()

    assert 0.1 < np.mean([moves_beside_the_subject(scene) for scene in scenes(range(4))]) < 0.6


@pytest.mark.parametrize("subject", range(3))
def test_directions_are_those_that_the_camera_sees(subject):
    for gesture, rightwards in (("swipe_left", False), ("swipe_right", True)):
        x, _ = leading_wrist(Scene(0, subject, gesture, 0)).T
        assert (x.argmin() < x.argmax()) == rightwards
    for gesture, clockwise in (("circle_clockwise", True), ("circle_anticlockwise", False)):
        area = cv2.contourArea(leading_wrist(Scene(0, subject, gesture, 0)).copy(), oriented=True)
        assert (area > 0) == clockwise  # y points down


def test_movement_tells_the_class_of_unseen_subjects_and_of_their_mirror_images():
    known = scenes(range(12), takes=2)
    paths = np.array([wrist_paths(scene.joints()) for scene in known])

    def nearest(joints):
        return known[np.square(paths - wrist_paths(joints)).sum(1).argmin()].gesture

    for gesture in GESTURES:
        clips = [Scene(0, subject, gesture, 0).joints() for subject in range(12, 32)]
        flipped = [joints[:, other_side(LAYOUT.joints)] * [-1, 1, 1] for joints in clips]
        assert np.mean([nearest(joints) == gesture for joints in clips]) >= 0.8
        assert np.mean([nearest(joints) == MIRRORED.get(gesture, gesture) for joints in flipped]) >= 0.8


def test_length_place_and_resting_pose_do_not_tell_the_class():
    def stills(subjects):
        clips = [scene.joints() for scene in scenes(subjects)]
        return np.array([[len(joints) / 10, *joints[0].ravel(), *joints[-1].ravel()] for joints in clips])

    known, unseen = stills(range(30)), stills(range(30, 60))
    labels = np.tile(np.arange(len(GESTURES)), 30)
    weights = np.linalg.lstsq(known, np.eye(len(GESTURES))[labels], rcond=1e-5)[0]
    assert ((unseen @ weights).argmax(1) == labels).mean() < 0.2  # chance is 0.125
