"""The report on a user's own clips."""

import csv
import re
from dataclasses import replace
from html import escape

import cv2
import numpy as np
import pytest
from recordings import InProcess, build, joint_frames, write

from data_builders.my_videos import MyVideos
from gesture_jax.data.clip import Clip
from gesture_jax.evaluation.fusers import Member
from gesture_jax.evaluation.predictions import Predictions
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.folds import follows_papers
from gesture_jax.experiment.run import run_experiment
from gesture_jax.experiment.settings import Defaults
from gesture_jax.formats.readers import read_clip
from gesture_jax.modalities.hands.clip import Landmarks
from gesture_jax.modalities.person.blazepose import BlazePose
from gesture_jax.modalities.source import Source
from gesture_jax.modalities.target_person import Person
from gesture_jax.report import page
from gesture_jax.report.overlay import locate
from gesture_jax.report.pictures import MOMENTS, SIDE, Gallery
from gesture_jax.training.loop import Training
from gesture_jax.transforms.keypoints import draw_skeleton
from gesture_jax.transforms.layout import Layout

CLASSES = ("<script>x</script>", "items", "手 & 足")
PEOPLE = ("<i>ann", "bob", "cy")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """An untrained network's results, predictions and page. The last person's clips are tested."""

    def untrained(training, folder, title, keep):
        keep(variables := training.init().variables)
        return variables

    folder, lines = tmp_path_factory.mktemp("own"), ["skeleton,label,subject,split"]
    for n in range(22):
        np.save(folder / f"a&b{n}.npy", joint_frames(6, 17, n))
        person = min(n // 4, 2)
        lines.append(
            f"a&b{n}.npy,{CLASSES[n % 4 % 3]},{PEOPLE[::-1][person]},{['train', 'test'][person // 2]}"
        )
    table = write(folder / "clips.csv", "\n".join(lines))
    data = {"data.source": str(table), "data.dir": str(folder / "built"), "data.mirror": "off"}
    settings = load_settings("my_videos:streams=skeleton", data | {"validation_folds": 1, "refit": False})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Training, "run", untrained)
        patch.setattr("gesture_jax.experiment.settings.run_locally", InProcess())
        patch.setattr(page, "MOST_PICTURED", 3)
        results = run_experiment(settings, folder / "run")
    with (folder / "run/predictions.csv").open(encoding="utf-8", newline="") as file:
        return results, list(csv.DictReader(file)), (folder / "run/report.html").read_text(encoding="utf-8")


def test_the_results_say_where_the_model_errs(finished):
    results, rows, _ = finished
    wrong = {row["id"]: row["predicted"] for row in rows if row["label"] != row["predicted"]}
    assert {clip["id"]: clip["predicted"] for clip in results["wrong"]} == wrong
    assert results["largest_class"] == {"label": CLASSES[0], "top1": 7 / 14}
    assert list(results["per_subject"]) == list(PEOPLE)
    ann, bob, _ = results["per_subject"].values()
    assert (ann["test_clips"], ann["wrong"], ann["top1"]) == (14, len(wrong), results["fused"]["top1"])
    assert (bob["clips"], bob["test_clips"], bob["top1"]) == (4, 0, None)


def test_every_wrong_clip_is_pictured_or_listed_before_the_training_details(finished):
    results, _, html = finished
    lead = html.partition("Streams and their fusion")[0]
    assert len(results["wrong"]) > 3 and lead.count("data:image/webp") == 3 * MOMENTS
    assert all(escape(clip["id"]) in lead for clip in results["wrong"])
    assert all(escape(text) in lead for text in (*CLASSES, *PEOPLE, "50.0%", "largest class", "precision"))
    assert not re.search("<script|<i>|a&b", html)


def test_the_papers_analyses_belong_to_their_recipe(finished):
    results, _, html = finished
    analyses = dict(results["analyses"])
    assert analyses.pop("per_class") and "paper" not in html.partition("<body>")[2]
    assert analyses == {"voting": {}, "softmax": {}, "svm": {}, "networks": {}, "added_streams": []}
    best, paper = (load_settings(f"my_videos:streams=pose,recipe={name}") for name in ("best", "paper"))
    assert [follows_papers(s) for s in (best, paper, replace(best, defaults=Defaults()))] == [
        False,
        True,
        True,
    ]


def test_a_streams_confusions_leave_out_the_clips_that_it_lacks():
    votes = {"depth": {"mean": np.array([[-2, -0.1], [0, 0], [-0.1, -2]])}}
    predictions = Predictions(list("xyz"), (Member("depth", 1, "mean"),), votes, {}, np.zeros((3, 2)), None)
    assert page.stream_confusions(predictions, np.array([1, 1, 0]), 2)["depth"].tolist() == [[1, 0], [0, 1]]


def gallery_of(inputs, folder, modality):
    class Given(MyVideos):
        CLASSES = ("wave",)
        find_clips = classmethod(lambda cls, source: [Clip("a", "wave", inputs)])

    return Gallery(build(Given, folder, folder / "built", modality))


def decoded(view):
    return [cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) for data in view.pictures]


def test_stored_hands_are_drawn_on_their_frames_until_the_recording_is_gone(tmp_path):
    """The hand is a white square that moves to the right, and its landmarks lie within it."""
    video, hands = np.zeros((10, 120, 160, 3), np.uint8), np.full((10, 2, 21, 3), np.nan, np.float32)
    for frame in range(10):
        video[frame, 20:50, 30 + 8 * frame : 60 + 8 * frame] = 255
        hands[frame, 1] = np.random.default_rng(0).uniform(5, 25, (21, 3)) + np.array([30 + 8 * frame, 20, 0])
    np.save(path := tmp_path / "clip.npy", video)
    landmarks = Landmarks(hands, hands, np.full((10, 33, 2), np.nan, np.float32))
    inputs = {"video": Source.file(path, read_clip), "landmarks": Source(lambda: landmarks, "given")}
    gallery = gallery_of(inputs, tmp_path, "hands")
    (view,) = gallery.views("a")
    *close_ups, scene = decoded(view)
    assert len(close_ups) == MOMENTS and scene.shape == (SIDE * 3 // 4, SIDE, 3)
    for picture in (*close_ups, scene):
        white = np.argwhere(picture.min(axis=-1) > 200)
        orange = np.argwhere(picture[..., 0].astype(int) - picture[..., 2] > 80)
        assert (white.min(0) < orange.min(0)).all() and (orange.max(0) < white.max(0)).all()

    path.unlink()
    notice, stored = gallery.views("a")
    assert "no longer" in notice.caption and all(picture.max() > 100 for picture in decoded(stored))


def test_the_body_found_in_a_few_frames_is_where_the_whole_clip_has_it(shared):
    video, shown = read_clip(shared / "utd_mhad/RGB/a1_s1_t1_color.avi", 480), [4, 12, 20, 29, 37]
    target = BlazePose()(video)
    pose = target.pose[shown]
    pose[0] = np.nan
    points = locate(Person(), pose, video[shown])
    assert np.isnan(points[0]).all()
    assert np.linalg.norm(points - target.pixels[shown], axis=-1)[1:].mean(axis=1).max() < 10


def test_someone_who_has_fallen_still_gets_a_skeleton(shared, tmp_path, monkeypatch):
    drawn, inputs = [], {"video": Source.file(shared / "people/fall_1.mp4", read_clip)}
    monkeypatch.setattr(
        "gesture_jax.report.overlay.draw_skeleton", lambda _, points, __: drawn.append(points)
    )
    assert len(gallery_of(inputs, tmp_path, "pose").views("a")) == 1
    pelvis = np.array(drawn)[-MOMENTS:, 0]
    assert np.isfinite(pelvis).all() and pelvis[-1, 1] > pelvis[0, 1] + SIDE / 6  # it ends near the floor


def test_short_bones_are_thinner_than_long_ones():
    picture, layout = np.zeros((480, 480, 3), np.uint8), Layout.of(elbow="elbow", wrist="elbow", tip="wrist")
    draw_skeleton(picture, np.array([[100, 50], [300, 50], [314, 50]]), layout)
    arm, finger = (picture[:, [200, 310], 0] > 127).sum(axis=0)
    assert arm >= 5 and finger == 1
