"""Training from Python, and the defaults that a user's own clips get."""

from dataclasses import asdict, replace
from functools import partial

import flax.linen as nn
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import gesture_jax as gj
from data_builders.synthetic import Synthetic
from gesture_jax.errors import ClipError, UserError
from gesture_jax.evaluation.mirror_pairs import find_twins
from gesture_jax.experiment import fitting
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.workdir import deciding
from gesture_jax.formats.readers import read_clip
from gesture_jax.inference.inputs import as_inputs
from gesture_jax.recipes.choice import choose_streams
from gesture_jax.transforms.body import LAYOUTS

BODY = gj.Keypoints(LAYOUTS["h36m"])
QUICK = {"validation_folds": 1, "refit": False, "data.protocol": "holdout"}


@pytest.fixture(scope="module")
def takes():
    """By class, each take's subject and joints. `up_b` is the mirror image of `up_a`."""
    clips = {}
    for clip in Synthetic.find_clips(""):
        clips.setdefault(clip.label, []).append((clip.subject, clip.inputs["skeleton"].read()))

    def right_handed(label, subjects):
        chosen = [(subject, x) for subject, x in clips[label] if subject in subjects]
        return [
            (s, x if np.ptp(x[:, 16], 0).sum() > np.ptp(x[:, 13], 0).sum() else BODY.mirror(x))
            for s, x in chosen
        ]

    return {
        "wave": right_handed("wave", range(1, 11)),
        "clap": right_handed("clap", range(1, 11)),
        "up_a": right_handed("swipe_left", range(1, 11)),
        "up_b": [(subject, BODY.mirror(x)) for subject, x in right_handed("swipe_left", range(11, 21))],
    }


def as_clips(takes, change=np.asarray):
    return [
        gj.Clip(label=label, subject=f"p{s % 10}", skeleton=change(x))
        for label, each in takes.items()
        for s, x in each
    ]


@pytest.fixture(scope="module")
def run(takes, tmp_path_factory):
    """2D joints in an order that no layout names."""
    folder = tmp_path_factory.mktemp("api")
    settings = QUICK | {"data.dir": str(folder / "data"), "streams.skeleton.train.steps": 120}
    return gj.train(as_clips(takes, flat), folder / "run", settings=settings), settings


def flat(joints):
    return joints[:, ::-1, :2] * [1, -1]


def test_arrays_train_and_every_clip_reaches_the_model(run, takes):
    results = run[0].results
    assert list(results["streams"]) == ["skeleton"] and results["fused"]["top1"] > 0.85
    assert results["train_clips"] == sum(map(len, takes.values()))


def test_training_again_in_another_order_trains_nothing(run, takes):
    weights = sorted(run[0].workdir.glob("streams/*/*/weights.safetensors"))
    times = [path.stat().st_mtime_ns for path in weights]
    again = gj.train(as_clips(takes, flat)[::-1], run[0].workdir, settings=run[1])
    assert again.results["fused"] == run[0].results["fused"]
    assert weights and [path.stat().st_mtime_ns for path in weights] == times


def test_a_gesture_is_known_from_either_side_and_mirror_images_stay_apart(run, takes):
    results, recognizer = run[0].results, run[0].recognizer
    assert results["mirror_pairs"] == [["up_a", "up_b"]] and any(
        "up_a and up_b" in n for n in results["notes"]
    )
    for label, twin in {"wave": "wave", "up_a": "up_b", "up_b": "up_a"}.items():
        image = flat(BODY.mirror(takes[label][0][1]))
        assert recognizer.predict(skeleton=image).label == twin
        assert recognizer.predict(skeleton=image, mirrored=True).label == label


def test_many_clips_get_the_answers_that_each_gets_alone(run, takes):
    recognizer, clips = run[0].recognizer, [flat(x) for each in takes.values() for _, x in each[:5]]
    for together, clip in zip(recognizer.predict_many(skeleton=clips), clips, strict=True):
        alone = recognizer.predict(skeleton=clip)
        assert (together.label, together.tracked) == (alone.label, 1)
        assert together.confidence == pytest.approx(alone.confidence, abs=1e-4)
    with pytest.raises(ClipError, match="clip 1: its skeleton has 5 joints"):
        recognizer.predict_many(skeleton=[clips[0], clips[0][:, :5]])


def test_clips_of_one_gesture_have_the_nearest_embeddings(run, takes):
    vectors = np.array(
        [[run[0].recognizer.embed(skeleton=flat(x)) for _, x in each[:2]] for each in takes.values()]
    )
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-1), 1, rtol=1e-5)
    assert (vectors[:, 0] @ vectors[:, 1].T).argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_mistakes_in_clips_are_named(tmp_path):
    with pytest.raises(UserError, match="Clip 0 must be"):
        gj.train([gj.Clip(label="a")], tmp_path)
    with pytest.raises(UserError, match=r"In clip 0, the skeleton is float64 of shape \(4, 6\)"):
        gj.train([gj.Clip(label="a", skeleton=np.ones((4, 6)))], tmp_path)


def test_a_video_array_is_read_back_from_its_file(tmp_path):
    video = np.random.default_rng(0).integers(256, size=(3, 8, 12, 3), dtype=np.uint8)
    np.save(tmp_path / "video.npy", video)
    np.testing.assert_array_equal(read_clip(tmp_path / "video.npy"), video)
    np.testing.assert_array_equal(
        read_clip(tmp_path / "video.npy", 4), as_inputs(video=video)["video"].read(4)
    )


def test_a_module_without_classes_gets_a_head_and_ours_cannot_be_replaced():
    class Summary(nn.Module):
        def __call__(self, x):
            return x.mean(axis=(1, 2))

    settings = load_settings(f"quickstart:recipe=best,streams={gj.Stream('skeleton', Summary).name}")
    shapes = settings.streams["skeleton_Summary"].variable_shapes(settings.modalities, 5)
    assert shapes["params"]["network"]["head"]["kernel"].shape == (4, 5)
    with pytest.raises(UserError, match="another name"):
        gj.register(gj.Layout.of("h36m", a="a"))


def test_a_work_directory_can_tell_that_a_network_has_changed():
    class Mine(nn.Module):
        num_classes: int
        dropout: float = 0.0

        @nn.compact
        def __call__(self, x, train):
            return nn.Dense(self.num_classes)(nn.Dropout(self.dropout)(x.mean(axis=(1, 2)), not train))

    def recorded(rate):
        name = gj.Stream("skeleton", partial(Mine, dropout=rate)).name
        return deciding(load_settings(f"quickstart:recipe=best,streams={name}"))

    assert recorded(0.1) == recorded(0.1) != recorded(0.2)


def test_classes_whose_mirror_images_are_new_are_no_pair():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2, 3], 6)
    centres = np.array([[3, 0, 0], [-3, 0, 0], [3, 4, 0], [0, 0, 4]])  # a mirror negates the first value
    plain = centres[labels] + rng.normal(0, 0.3, (24, 3))
    assert find_twins(plain, plain * [-1, 1, 1], labels) == ([(0, 1)], [])
    assert find_twins(plain[6:], plain[6:] * [-1, 1, 1], labels[6:]) == ([], [])


def test_classes_that_could_each_be_the_twin_are_not_mirrored():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2, 3], 50)
    centres = np.array([[3, 0.5, 0], [3, -0.5, 0], [-3, 0, 0], [0, 0, 4]])
    plain = centres[labels] + rng.normal(0, 0.3, (200, 3))
    assert find_twins(plain, plain * [-1, 1, 1], labels) == ([], [0, 1, 2])


@pytest.mark.parametrize(
    ("clips", "backend", "network"),
    [(9, "gpu", "geometric_small"), (10, "cpu", "geometric_small"), (10, "gpu", "geometric")],
)
def test_the_size_follows_the_amount_of_data(clips, backend, network, monkeypatch):
    monkeypatch.setattr(fitting, "LARGE", 10)
    monkeypatch.setattr(fitting.jax, "default_backend", lambda: backend)
    settings = load_settings("my_videos:streams=pose", {"streams.pose.dropout": "0.123"})
    stream = fitting.fit_settings(settings, [gj.Clip("id", "a")] * clips).streams["pose"]
    assert (stream.network, stream.dropout) == (network, 0.123)


def test_a_directory_of_the_first_release_keeps_its_own_defaults():
    old = load_settings("utd_mhad:streams=skeleton_tcn,recipe=best,size=small").streams["skeleton_tcn"]
    stored = flatten_dict({"streams": {"skeleton": asdict(old)}}, sep=".")
    del stored["streams.skeleton.train.min_steps_at"]
    settings = load_settings("utd_mhad:streams=skeleton,recipe=best", {"streams.skeleton.dropout": "0.1"})
    fitted = fitting.fit_settings(settings, [], {"format_version": 1, "settings": stored})
    assert fitted.streams["skeleton"] == replace(old, dropout=0.1)


def test_the_rate_suits_the_start_unless_it_is_set():
    def rate(**overrides):
        overrides = {f"streams.depth.{key.replace('__', '.')}": value for key, value in overrides.items()}
        return load_settings("utd_mhad:streams=depth", overrides).streams["depth"].train.learning_rate

    assert (rate(), rate(pretrained="c3d.pickle"), rate(train__learning_rate="1e-4")) == (3e-3, 1e-4, 1e-4)


def test_streams_are_chosen_by_what_the_videos_show(shared, tmp_path):
    def chosen(video, **others):
        return choose_streams([as_inputs(video=video, **others)])[0]

    sign = read_clip(shared / "wlasl100/accident/00634.mp4", 480)
    assert chosen(sign) == ["holistic"]
    assert chosen(shared / "utd_mhad/RGB/a1_s1_t1_color.avi", skeleton=np.ones((2, 17, 3))) == [
        "person",
        "pose",
        "skeleton",
    ]
    assert chosen(np.zeros((2, 64, 64, 3), np.uint8)) == ["rgb", "flow"]
