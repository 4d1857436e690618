"""Hand landmarks. `pytest -s` prints the figures of docs/results.md."""

import shutil
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest

from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.video import read_video
from gesture_jax.modalities.hands.clip import find_landmarks, to_landmarks
from gesture_jax.modalities.hands.hand import Hand
from gesture_jax.modalities.hands.sides import with_sides
from gesture_jax.modalities.hands.tracker import HandTracker
from gesture_jax.modalities.hands.two_way import track_hands
from gesture_jax.modalities.litert import Network
from gesture_jax.modalities.person import weights
from gesture_jax.modalities.person.blazepose import BlazePose
from gesture_jax.modalities.person.sighting import WRISTS

LEFT, RIGHT = 0, 1
MIDDLE_FINGER = [0, 9, 10, 11, 12]  # from the wrist

# The first frame of 15, and a square (x, y, side) that holds one hand and no face.
CLOSE_UPS = {
    "now_38991": (36, 55, 138, 66, RIGHT),
    "africa_01384": (33, 332, 254, 100, RIGHT),
    "africa_65029": (22, 147, 234, 85, RIGHT),
    "cook_13161": (24, 80, 82, 56, RIGHT),
    "clothes_11309": (18, 63, 104, 110, RIGHT),
    "bowling_65241": (12, 156, 191, 127, RIGHT),
    "dog_69298": (21, 191, 196, 200, RIGHT),
    "thanksgiving_57640": (22, 113, 80, 56, RIGHT),
    "accident_00623": (57, 98, 119, 63, RIGHT),
    "can_08935": (21, 286, 269, 137, RIGHT),
    "birthday_06359": (25, 349, 171, 132, RIGHT),
    "play_69433": (27, 446, 199, 208, LEFT),
}


def seen(hands):
    return ~np.isnan(hands[..., 0, 0])


def length(hands, axes=2):
    return np.linalg.norm(np.diff(hands[..., MIDDLE_FINGER, :axes], axis=-2), axis=-1).sum(axis=-1)


def apart(a, b):
    return np.linalg.norm(a[..., :2] - b[..., :2], axis=-1).mean(axis=-1)


# Sides, on made-up hands


def hand_at(x, y, rightness):
    pixels = np.random.default_rng(0).uniform(-20, 20, (21, 3)) + np.array([x, y, 0])
    return Hand(pixels, np.zeros((21, 3)), 1.0, rightness)


def test_a_lone_hand_gets_one_side_although_it_sometimes_looks_like_the_other():
    hands = [hand_at(3 * frame, 0, 0.05 if frame < 4 or 12 < frame < 17 else 0.9) for frame in range(30)]
    pairs = [(hand, None) for hand in hands]
    pairs[10] = (None, None)
    assert with_sides(pairs, [None] * 30) == [pair[::-1] for pair in pairs]


def test_hands_that_cross_keep_their_sides():
    looks = [0.9 if 8 < frame < 12 else 0.1 for frame in range(20)]  # misleading as they pass
    pairs = [(hand_at(100 - 5 * f, 0, look), hand_at(5 * f, 25, 1 - look)) for f, look in enumerate(looks)]
    shuffled = [pair[::-1] if frame % 3 else pair for frame, pair in enumerate(pairs)]
    assert with_sides(shuffled, [None] * 20) == pairs


# Real recordings


@pytest.fixture(scope="module")
def sign(shared):
    try:
        weights.fetch_weights(names=weights.POSE + weights.HANDS)
    except UserError as error:
        pytest.skip(str(error))
    return lambda name: read_video(shared / f"wlasl100/{name.replace('_', '/')}.mp4", 480)


@pytest.fixture(scope="module")
def reference(shared):
    return dict(np.load(shared / "reference/hands_outputs.npz"))


@pytest.fixture(scope="module")
def apple(sign, reference):
    """A right hand at the cheek, as the frames, their bodies, and MediaPipe's landmarks of that hand."""
    video = sign("apple_03000")[30:46]
    return video, list(map(BlazePose().track(video).get, range(16))), reference["apple_03000"][30:46, RIGHT]


@pytest.fixture
def calls(monkeypatch):
    """How often each network has run."""
    counts, run = Counter(), Network.run

    def counted(network, image):
        counts[type(network).__name__] += 1
        return run(network, image)

    monkeypatch.setattr(Network, "run", counted)
    return counts


def assert_right_hand_alone(hands, expected):
    assert not seen(hands[:, LEFT]).any()
    assert (apart(hands[:, RIGHT], expected) / length(expected)).mean() < 0.05


def close_up(sign, name):
    first, x, y, side, _ = CLOSE_UPS[name]
    frames = sign(name)[first : first + 15, y : y + side, x : x + side]
    return np.stack([cv2.resize(frame, (256, 256)) for frame in frames])


def test_agrees_with_mediapipe(sign, reference):
    """Where hands touch, the reference often puts both on one hand, or one on the wrong hand.

    So the bound of 5% applies to the nearer of our hands, outside the frames with two on one.
    """
    ours = np.concatenate([find_landmarks(sign(name)).hands for name in reference])
    theirs = np.concatenate(list(reference.values()))
    errors, crossed = apart(ours, theirs) / length(theirs), apart(ours[:, ::-1], theirs) / length(theirs)
    doubled = apart(theirs[:, LEFT], theirs[:, RIGHT]) < 0.3 * length(theirs).max(axis=1)
    found, nearer = seen(ours)[seen(theirs)].mean(), np.fmin(errors, crossed)
    print(f"\nfound {found:.1%} of {seen(theirs).sum()}; {doubled.sum()} frames have two on one")
    for name, each in {"same side": errors, "nearer": nearer}.items():
        print(f"{name}: mean {np.nanmean(each):.1%}, median {np.nanmedian(each):.1%},", end=" ")
        print(f"outside those frames {np.nanmean(each[~doubled]):.1%}")
    print(f"{(crossed < errors)[~doubled].sum()} more lie on our other hand")
    assert found >= 0.95
    assert np.nanmean(nearer[~doubled]) < 0.05
    assert np.nanmedian(errors) < 0.025
    assert (crossed < errors)[~doubled].sum() < 0.05 * seen(theirs)[~doubled].sum()


def test_touching_hands_lie_on_their_own_arms(sign):
    """Two open palms side by side, which MediaPipe's Holistic reports as one."""
    hands = find_landmarks(sign("book_07069")).hands[11:24]
    assert seen(hands).all()
    gaps = hands[:, LEFT, :, 0].mean(axis=1) - hands[:, RIGHT, :, 0].mean(axis=1)
    assert (gaps > 0.1 * length(hands).mean()).all()  # the palms close in three frames
    assert np.median(gaps) > 0.5 * length(hands).mean()


def test_close_ups(sign):
    shares, sides = [], []
    for name, (*_, side) in CLOSE_UPS.items():
        found = find_landmarks(close_up(sign, name))
        assert np.isnan(found.body).all()
        shares.append(seen(found.hands).any(axis=1).mean())
        sides.append(seen(found.hands).sum(axis=0).argmax() == side)
    assert np.mean(np.array(shares) > 0.9) >= 0.9
    assert np.mean(sides) >= 0.9


def test_a_close_up_is_not_searched_for_a_person_and_a_still_hand_gets_no_more_looks(sign, calls):
    still = close_up(sign, "birthday_06359")[[7] * 40]
    assert seen(find_landmarks(still).hands)[:, RIGHT].all()
    assert calls["Detector"] <= 3
    assert calls["PalmDetector"] == 1
    assert calls.total() <= 10


def test_a_mirrored_hand_is_the_other_and_its_world_turns_with_the_picture(sign):
    video = close_up(sign, "birthday_06359")[5:9]
    plain, turned = find_landmarks(video), find_landmarks(video.swapaxes(1, 2))  # mirrored in the diagonal
    assert apart(plain.hands[:, RIGHT], turned.hands[:, LEFT, :, 1::-1]).mean() < 6
    for found, side in ((plain, RIGHT), (turned, LEFT)):
        hands, world = found.hands[:, side], found.world[:, side]
        assert not hands[:, 0, 2].any()
        assert 0.08 < length(world, axes=3).mean() < 0.25  # metres
        for axis in (0, 1):
            assert np.corrcoef(hands[..., axis].ravel(), world[..., axis].ravel())[0, 1] > 0.8


def test_nobody_has_hands_in_an_empty_room(sign, shared):
    room = read_video(shared / "people/entering_and_leaving.mp4")[:56]
    assert not any(any(HandTracker()(frame, None)) for frame in room[::4])
    assert not any(map(any, track_hands(room, [None] * len(room))))
    for video in (room[:1], np.zeros((1, 9, 7, 3), np.uint8)):
        with pytest.raises(ClipError, match="neither a person nor a hand"):
            find_landmarks(video)


def test_live_tracking_agrees_with_mediapipe(apple):
    video, bodies, expected = apple
    pairs = list(map(HandTracker(), video, bodies, strict=True))
    assert_right_hand_alone(to_landmarks(pairs, bodies).hands, expected)


def test_dim_footage(apple):
    video, bodies, expected = apple
    dim = video // 16
    assert_right_hand_alone(find_landmarks(dim).hands, expected)
    pairs = list(map(HandTracker(), dim, bodies, strict=True))
    assert_right_hand_alone(to_landmarks(pairs, bodies).hands, expected)


def test_a_hand_is_found_although_the_body_misplaces_its_wrists(apple):
    video, bodies, expected = apple
    lowered = np.zeros((33, 2))
    lowered[WRISTS[0] : 23, 1] = 1000
    bodies = [replace(body, pixels=body.pixels + lowered) for body in bodies]
    assert_right_hand_alone(to_landmarks(track_hands(video, bodies), bodies).hands, expected)


def test_a_bystanders_hand_is_not_the_targets(sign, apple):
    video, bodies, expected = apple
    video, size = video.copy(), video.shape[1] // 2
    video[:, :size, -size:] = cv2.resize(close_up(sign, "birthday_06359")[7], (size, size))
    assert all(track_hands(video[:2], [None] * 2)[0])  # the palm detector does see it
    assert_right_hand_alone(to_landmarks(track_hands(video, bodies), bodies).hands, expected)


def test_fast_footage_gets_a_row_for_every_frame(apple):
    video, _, expected = apple
    found = find_landmarks(video, fps=60)
    assert found.hands.dtype == found.world.dtype == found.body.dtype == np.float32
    assert found.body.shape == (16, 33, 2)
    assert not np.isnan(found.body).any()
    assert_right_hand_alone(found.hands, expected)


def test_a_folder_with_only_the_pose_networks_serves_pose_and_names_what_hands_lack(apple, tmp_path):
    for name in weights.POSE:
        shutil.copy(weights.fetch_weights() / name, tmp_path)
    assert weights.fetch_weights(str(tmp_path)) == tmp_path
    with pytest.raises(UserError, match=r"palm_detection_full\.tflite is missing.*pip download"):
        HandTracker(str(tmp_path))
