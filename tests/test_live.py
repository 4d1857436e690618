"""Long videos and cameras. A square that crosses the picture stands for a gesture, with known times."""

import gc
import json
import logging
import weakref
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from recordings import write, write_video
from stored_formats import ARCHIVES, unpack

from data_builders.synthetic_scene import Scene
from gesture_jax import Recognizer, predict
from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.video import read_video
from gesture_jax.inference.inputs import as_inputs
from gesture_jax.inference.live.footage import open_footage
from gesture_jax.inference.live.observers import PersonObserver
from gesture_jax.inference.live.rules import Rules
from gesture_jax.inference.live.spotting import spot
from gesture_jax.inference.manifest import FORMAT_VERSION
from gesture_jax.inference.recognizer import Prediction
from gesture_jax.inference.saved_model import load_model
from gesture_jax.modalities.hands.producer import Hands
from gesture_jax.modalities.person.blazepose import BlazePose, to_pose
from gesture_jax.modalities.person.target import person_modalities

RATE = 10
# The square's place at these seconds: right from 2 to 4, and left from 8 to 10.
THERE_AND_BACK = {0: 10, 2: 10, 4: 130, 8: 130, 10: 10, 13: 10}


def frames(path):
    rng = np.random.default_rng(0)
    for index in range(RATE * max(path)):
        frame = rng.integers(97, 104, (120, 160, 3), np.uint8)
        x = round(np.interp(index / RATE, list(path), list(path.values())))
        frame[80:100, x : x + 20] = 250
        yield index / RATE, frame


def film(path):
    return np.array([frame for _, frame in frames(path)])


class ByDirection(Recognizer):
    """Labels a window by where the square goes, so that the tests depend on no training."""

    def predict_inputs(self, inputs, ready=None, mirrored=False):
        first, *_, last = (np.nonzero(frame > 200)[1].mean() for frame in inputs["video"].read(120))
        label = "right" if last > first + 5 else "left" if last < first - 5 else "=other"
        return Prediction(label, 0.8, [(label, 0.8)], [])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpack(ARCHIVES / f"format_{FORMAT_VERSION}.tar.xz", tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def recognizer(stored):
    return ByDirection(load_model(stored))


def assert_events(events, expected):
    events = list(events)
    assert [event.label for event in events] == [label for *_, label in expected]
    np.testing.assert_allclose([(e.start, e.end) for e in events], [e[:2] for e in expected], atol=0.35)


def test_each_gesture_is_one_timed_event(recognizer, tmp_path):
    video = write_video(tmp_path / "long.mp4", film(THERE_AND_BACK), "libx264")
    assert_events(recognizer.watch(video), [(2, 4, "right"), (8, 10, "left")])


def test_a_gesture_may_touch_either_end(recognizer):
    assert_events(recognizer.watch(frames({0: 10, 2: 130, 6: 130, 8: 10})), [(0, 2, "right"), (6, 8, "left")])


def test_a_hold_in_mid_gesture_does_not_split_it(recognizer):
    assert_events(recognizer.watch(frames({1: 10, 2: 70, 3: 70, 4: 10, 6: 10})), [(1, 4, "=other")])


def test_stillness_a_cut_and_changing_light_give_nothing(recognizer):
    cut = frames({0: 10, 3: 10, 3.01: 130, 9: 130})
    assert not list(recognizer.watch((t, cv2.subtract(f, (20 * (t % 1),) * 3)) for t, f in cut))


def test_doubtful_and_background_classes_are_not_reported(recognizer):
    assert not list(recognizer.watch(frames(THERE_AND_BACK), Rules(threshold=0.9)))
    assert_events(recognizer.watch(frames(THERE_AND_BACK), Rules(ignore=["right"])), [(8, 10, "left")])
    assert Rules().quiet_classes(["wave", "Background"]) == {"Background"}
    with pytest.raises(UserError, match="no class 'up'"):
        next(recognizer.watch([], Rules(ignore=["up"])))
    with pytest.raises(UserError, match="threshold"):
        Rules(threshold=float("nan"))


def test_a_window_slides_over_movement_without_pauses(recognizer):
    right, left = recognizer.watch(frames({1: 10, 5: 130, 9: 10, 11: 10}), Rules(window=2))
    assert (right.label, left.label) == ("right", "left")
    assert 1 <= right.start < 3 < right.end <= 5.3
    assert right.end <= left.start < 7 < left.end <= 9.3


@pytest.mark.parametrize("step", [0, 120], ids=["still", "restless"])
def test_memory_does_not_grow(recognizer, step, monkeypatch):
    alive, counts = weakref.WeakValueDictionary(), []

    def counted(footage):
        for time, frame in footage:
            alive[time] = frame
            counts.append(len(alive))
            yield time, frame

    monkeypatch.setattr("gesture_jax.inference.recognizer.open_footage", counted)
    gc.collect()
    list(recognizer.watch(frames({time: 10 + step * (time % 4 // 2) for time in range(0, 122, 2)})))
    assert len(counts) == 120 * RATE
    assert max(counts) < 12 * RATE


def test_the_annotated_video_shows_each_label_during_its_event(recognizer, tmp_path):
    odd = ((time, frame[:119, :159]) for time, frame in frames(THERE_AND_BACK))
    events = list(recognizer.watch(odd, annotate=tmp_path / "out.mp4"))
    with av.open(str(tmp_path / "out.mp4")) as container:
        shown = {f.time: f.to_ndarray(format="gray")[0].mean() < 30 for f in container.decode(video=0)}
    np.testing.assert_allclose(list(shown), np.arange(13 * RATE) / RATE, atol=2e-3)
    assert list(shown.values()) == [any(e.start <= i / RATE <= e.end for e in events) for i in range(130)]
    assert len(events) == 2


def test_annotating_overwrites_nothing_and_a_bad_video_leaves_nothing(recognizer, tmp_path):
    video = write(tmp_path / "mine.mp4", "precious")
    with pytest.raises(UserError, match="exists"):
        next(recognizer.watch(video, annotate=video))
    with pytest.raises(ClipError, match=r"mine\.mp4"):
        next(recognizer.watch(video, annotate=tmp_path / "out.mp4"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_footage_is_upright_and_its_times_must_rise(tmp_path):
    sideways = np.rot90(film({0: 10, 1: 130}), -1, (1, 2))
    video = write_video(tmp_path / "a.mp4", sideways, prepare=lambda stream: stream.set_display_rotation(90))
    np.testing.assert_array_equal([frame for _, frame in open_footage(video)], read_video(video))
    with pytest.raises(UserError, match="must rise"):
        list(open_footage([(1, sideways[0]), (0, sideways[0])]))


def test_a_camera_is_watched_until_ctrl_c(recognizer, stored, tmp_path, monkeypatch, capsys):
    clock, source, released = SimpleNamespace(now=0), frames(THERE_AND_BACK), []

    def read():
        for clock.now, frame in source:
            return True, frame
        raise KeyboardInterrupt

    camera = SimpleNamespace(isOpened=lambda: True, read=read, release=lambda: released.append(True))
    timer = SimpleNamespace(perf_counter=lambda: 100 + clock.now)
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: camera)
    monkeypatch.setattr("gesture_jax.inference.live.footage.time", timer)
    monkeypatch.setattr(Recognizer, "load", lambda *_: recognizer)
    monkeypatch.setattr(predict.cli, "keep_compiled_programs", lambda: None)
    with pytest.raises(KeyboardInterrupt):
        predict.main(
            ["--model", str(stored), "--camera", "0", "--json", "--annotate", str(tmp_path / "a.mkv")]
        )
    events = [SimpleNamespace(**json.loads(line)) for line in capsys.readouterr().out.splitlines()]
    assert_events(events, [(2, 4, "right"), (8, 10, "left")])
    assert released
    assert len(read_video(tmp_path / "a.mkv")) == 13 * RATE
    camera.isOpened = lambda: False
    with pytest.raises(UserError, match="Camera 3 cannot be opened"):
        next(recognizer.watch(3))


def test_the_person_observer_sees_the_gesture_and_gives_the_stored_pose():
    scene = Scene(0, 1, "wave", 0)
    gesture = scene.video()
    # At rest the camera pans, which changes every pixel.
    panning = [np.roll(gesture[0], shift, axis=1) for shift in range(-10, 0)]
    video = [*panning, *gesture, *[gesture[-1]] * 10]
    observer, windows = PersonObserver("", pose_only=False, hands=False), []
    moments = observer.moments((index / RATE, frame) for index, frame in enumerate(video))
    events = spot(moments, observer.departure, lambda w: windows.append(w) or ("wave", 1), Rules())
    assert_events(events, [(1.1, 1 + len(gesture) / RATE, "wave")])

    inputs, _ = observer.clip(windows[0])
    stored = person_modalities(inputs["video"].read(480), inputs["target"].read(), 32)["pose"]
    np.testing.assert_array_equal(to_pose({i: moment.person for i, moment in enumerate(windows[0])}), stored)


def test_a_sign_is_one_window_with_the_hands_that_a_clip_gives(shared):
    sign = read_video(shared / "wlasl100/accident/00626.mp4", 480)
    observer, windows = PersonObserver("", pose_only=False, hands=True), []
    moments = observer.moments((index / 30, frame) for index, frame in enumerate(sign))
    assert (
        len(list(spot(moments, observer.departure, lambda w: windows.append(w) or ("sign", 1), Rules()))) == 1
    )
    shown, producer = [round(moment.time * 30) for moment in windows[0]], Hands()
    live = producer.compute(producer.load(observer.clip(windows[0])[0]))["hands"]
    whole = producer.compute(producer.load(as_inputs(video=sign)))["hands"][shown]
    assert np.isfinite(live + whole).sum() > 0.8 * np.isfinite(whole).sum()
    assert np.nanmedian(np.abs(live - whole)) * 480 < 2  # pixels


def test_footage_with_nobody_in_it_says_so(recognizer, monkeypatch, caplog):
    monkeypatch.setattr(
        "gesture_jax.inference.recognizer.observer_for", lambda *_: PersonObserver("", True, False)
    )
    monkeypatch.setattr(logging.getLogger("gesture_jax"), "propagate", True)
    assert not list(recognizer.watch((index / RATE, np.zeros((48, 64, 3), np.uint8)) for index in range(3)))
    assert "Nobody was found" in caplog.text


def test_the_follower_keeps_to_the_middle_of_three_people(shared):
    follow = BlazePose().follower()
    seen = [follow(frame) for frame in read_video(shared / "people/three_people.avi")[:70]]
    assert all(person and 160 < person.region.centre[0] < 210 for person in seen)


def test_the_follower_waits_in_an_empty_room(shared):
    follow = BlazePose().follower()
    seen = [follow(frame) for frame in read_video(shared / "people/entering_and_leaving.mp4")[40:100]]
    assert not any(seen[:20])
    assert all(seen[-10:])
