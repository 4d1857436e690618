import csv

import numpy as np
import pytest
from toy import TEST_CLIPS, Toy
from toy import __file__ as CONFIG

from gesture_jax import Recognizer
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import run_experiment
from gesture_jax.inference.exporting import folder, onnx
from gesture_jax.inference.saved_model import load_model
from gesture_jax.modalities.depth import DepthPixels
from gesture_jax.models.tcn import with_motion
from gesture_jax.transforms import cloud
from gesture_jax.transforms.pixels import Pixels
from gesture_jax.transforms.sampling import Cloud

SIZE = 32
PLAIN = {"frames": 12, "size": SIZE, "points": 40, "contrast": 9}


def passing_hand(body=3000, hand=2500):
    """Millimetres: a body that stands still, and a square of 4 x 4 that moves right by 2 in each frame."""
    depth = np.zeros((12, SIZE, SIZE), np.uint16)
    depth[:, 10:, 8:24] = body
    for frame in range(12):
        depth[frame, 12:16, 2 * frame : 2 * frame + 4] = hand
    return depth


def pixels(points):
    return (points[..., :2] + 1) * SIZE / 2 - 0.5


@pytest.mark.parametrize("mirror", [False, True])
def test_a_cloud_holds_the_moving_hand_and_a_little_of_the_body(mirror):
    (points,) = Cloud(**PLAIN).views(passing_hand(), DepthPixels(), mirror)
    for frame, one in enumerate(points):
        hand, body = one[one[:, -1] == 1], one[one[:, -1] == 0]
        columns = np.arange(2 * frame, 2 * frame + 4)
        assert set(pixels(hand)[:, 0]) == set(SIZE - 1 - columns if mirror else columns)
        assert set(pixels(hand)[:, 1]) == {12, 13, 14, 15}
        assert 0 < len(body) < len(hand)
        np.testing.assert_allclose(hand[:, 2], 0.5, atol=0.02)  # half of `depth_mm`
        np.testing.assert_allclose(body[:, 2], 0, atol=0.02)


def test_an_outline_that_flickers_by_a_pixel_does_not_move():
    pictures = np.zeros((9, SIZE, SIZE, 1), np.uint8)
    pictures[:, 8:20, 8:20] = pictures[::3, 8:20, 20] = 128
    assert not cloud.moving(pictures, 9)[pictures[..., 0] > 0].any()


@pytest.mark.parametrize("frames", [1, 5])
@pytest.mark.parametrize("level", [0, 200])
def test_a_still_or_empty_clip_gives_a_cloud_in_which_nothing_moves(frames, level):
    sampling = Cloud(**PLAIN, values=False, test_views=3, stretch=0.2, reach=0.3)
    views = sampling.views(np.full((frames, 20, 30, 3), level, np.uint8), Pixels(), False)
    assert views.shape == (3, *sampling.shape(Pixels()))
    assert np.isfinite(views).all() and not views[..., -1].any()


def test_reach_changes_only_the_points_that_move():
    (points,) = Cloud(**PLAIN).views(passing_hand(), DepthPixels(), False)
    varied = cloud.vary(points, 0, 0.3, np.random.default_rng(0))
    assert np.array_equal((varied != points).any(axis=-1), points[..., -1] == 1)


def test_motion_channels():
    channels = with_motion(np.float32([0, 1, 3, 4]).reshape(1, 4, 1), acceleration=True)[0].T
    assert channels.tolist() == [[0, 1, 3, 4], [-2, -1, 1, 2], [0, 0.5, 1, 0.5], [0, 0.5, 0.5, -0.5]]


def test_the_recipe_from_clips_to_an_exported_model(tmp_path):
    settings = load_settings(f"{CONFIG}:streams=depth+skeleton,recipe=best", {"data.dir": str(tmp_path)})
    results = run_experiment(settings, tmp_path / "run")
    assert results["test_clips"] == TEST_CLIPS and results["fused"]["top1"] > 0.9
    units = {path.name for path in (tmp_path / "run/streams/depth").iterdir()}
    assert units == {f"holdout_{name}" for name in ("fit_1", "fit_2", "refit")}

    recognizer, clips = Recognizer.load(tmp_path / "run"), {clip.id: clip for clip in Toy.find_clips("")}
    with (tmp_path / "run/predictions.csv").open(encoding="utf-8", newline="") as file:
        row = next(csv.DictReader(file))
    said = recognizer.predict(
        **{name: clips[row["id"]].inputs[name].read() for name in ("depth", "skeleton")}
    )
    assert said.confidence == pytest.approx(float(row["confidence"]), abs=1e-3)
    forms = ["stablehlo", *["onnx"] * onnx.is_installed()]
    assert folder.export_model(load_model(tmp_path / "run/model"), tmp_path / "out", forms) == []
