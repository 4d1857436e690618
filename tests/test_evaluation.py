import flax.linen as nn
import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import binomtest
from sklearn.metrics import (
    balanced_accuracy_score,
    confusion_matrix,
    precision_recall_fscore_support,
    top_k_accuracy_score,
)
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from gesture_jax.data.loader import scoring_batches, training_batches
from gesture_jax.evaluation import analyses
from gesture_jax.evaluation.fusers import FUSERS, Member
from gesture_jax.evaluation.fusion import fit_fusions, fit_sharpness
from gesture_jax.evaluation.metrics import accuracy, confusion, per_class
from gesture_jax.evaluation.predictions import Predictions
from gesture_jax.evaluation.scoring import score_views
from gesture_jax.evaluation.spread_scoring import score_clips
from gesture_jax.evaluation.svm import svm_scores
from gesture_jax.training.sharding import make_mesh
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.pixels import GreyPixels
from gesture_jax.transforms.sampler import Sampler
from gesture_jax.transforms.sampling import Track, Volume


class Echo(nn.Module):
    """Its logits are its input."""

    def __call__(self, x, train):
        x = x.reshape(len(x), -1).astype(float)
        return x, {"features": x}


def test_metrics_agree_with_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    labels = rng.integers(9, size=101)
    scores = rng.normal(size=(101, 9)) + np.eye(9)[labels]
    ours, said = accuracy(scores, labels), scores.argmax(1)
    assert ours["top5"] == pytest.approx(top_k_accuracy_score(labels, scores, k=5))
    assert ours["mean_class"] == pytest.approx(balanced_accuracy_score(labels, said))
    interval = binomtest(int((said == labels).sum()), 101).proportion_ci(method="wilson")
    assert ours["top1_interval"] == pytest.approx(list(interval))
    np.testing.assert_array_equal(confusion(said, labels, 9), confusion_matrix(labels, said))


def test_precision_and_recall_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels, said = rng.integers(4, size=50), rng.integers(1, 5, size=50)
    ours = per_class(confusion(said, labels, 5), "abcde").values()
    theirs = precision_recall_fscore_support(labels, said, average=None, zero_division=np.nan)
    for key, expected in (("precision", theirs[0]), ("recall", theirs[1]), ("test_clips", theirs[3])):
        np.testing.assert_allclose(np.array([each[key] for each in ours], float), expected)


@pytest.mark.parametrize("views", [2, 250])
def test_votes_are_on_probabilities_and_mirrored_views_vote_for_the_twin(views):
    logits = np.random.default_rng(0).normal(size=(2, views, 3)).astype(np.float32)
    outputs = score_views(Echo(), Sampler(Track(frames=1), Keypoints(LAYOUTS["h36m"]), (1, 0, 2)), {}, logits)
    votes = softmax(logits, axis=-1)
    votes[:, views // 2 :] = votes[:, views // 2 :, [1, 0, 2]]
    np.testing.assert_allclose(np.exp(outputs["mean"]), votes.mean(1), atol=1e-5)
    np.testing.assert_allclose(np.exp(outputs["max"]), votes.max(1), atol=1e-5)


RECORDS = {f"clip{number}": np.full((1, 1, 1), number, np.uint8) for number in range(1, 38)}
ONE_PIXEL = Sampler(Volume(frames=1, size=1, scales=(1.0,), test_scale=1.0), GreyPixels(), (None,))


@pytest.mark.parametrize("devices", [1, 8])
def test_padding_adds_no_row_to_a_prime_number_of_clips(devices):
    batches = list(scoring_batches(RECORDS, ONE_PIXEL, list(RECORDS), devices, 4))
    assert {len(batch) % devices for batch in batches} == {0} and sum(map(len, batches)) > len(RECORDS)
    scores = score_clips(Echo(), ONE_PIXEL, {}, list(RECORDS), batches, make_mesh())
    assert scores.outputs["features"].ravel().tolist() == list(range(1, 38))
    assert scores.select("features", ["clip9", "clip2"]).ravel().tolist() == [9, 2]


def test_a_training_batch_depends_on_its_step_alone_and_an_epoch_has_every_clip():
    def clips(first_step, count, seed=0):
        batches = training_batches(RECORDS, ONE_PIXEL, [(name, 0) for name in RECORDS], seed, 5, first_step)
        return np.concatenate([next(batches)["input"].ravel() for _ in range(count)]).tolist()

    assert clips(0, 12)[45:] == clips(9, 3) != clips(9, 3, seed=1)
    assert sorted(clips(0, 8)[:37]) == list(range(1, 38))


def fuse(method, members, scores):
    return softmax(FUSERS[method](members).apply({"params": {"sharpness": 0.0}}, scores), axis=-1)


def test_fixed_fusions_match_a_calculation_by_hand():
    names = {"rgb": 1, "flow": 1, "depth": 2, "saliency": 1}
    members = tuple(Member(name, weight, "max") for name, weight in names.items())
    p = softmax(np.random.default_rng(0).normal(size=(5, 4, 3)), axis=-1)
    rgb, flow, depth, saliency = p.swapaxes(0, 1)

    def normal(x):
        return x / x.sum(-1, keepdims=True)

    expected = {
        "logits": normal((rgb * flow * depth**2 * saliency) ** (1 / 5)),
        "probabilities": (rgb + flow + 2 * depth + saliency) / 5,
        "two_level": (normal(np.maximum(rgb, flow)) + normal((depth**2 * saliency) ** (1 / 3))) / 2,
    }
    for method, probabilities in expected.items():
        np.testing.assert_allclose(fuse(method, members, np.log(p)), probabilities, atol=1e-5)


PAIR = (Member("a", 1.0, "mean"), Member("b", 1.0, "mean"))


def test_a_confident_useless_stream_does_not_pull_down_a_good_one():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=600)
    good = rng.normal(size=(600, 4)) + 2.5 * np.eye(4)[labels]
    scores = log_softmax(np.stack([good, 4 * rng.normal(size=(600, 4))], 1), axis=-1)
    fusions = fit_fusions(PAIR, scores[:200], labels[:200], seed=0)
    alone, fixed, chosen = (
        accuracy(s[200:], labels[200:])["top1"]
        for s in (good, fusions.fitted["logits"](scores), fusions.chosen(scores))
    )
    assert fixed < alone - 0.2 and chosen > alone - 0.02


def test_stacking_is_chosen_when_only_it_can_correct_the_streams():
    labels = np.arange(200) % 4
    scores = log_softmax(4 * np.eye(4)[np.stack([(labels + 1) % 4] * 2, 1)], axis=-1)
    chosen = fit_fusions(PAIR, scores, labels, 0, np.arange(200) // 40).chosen
    assert chosen.method == "stacking" and (chosen(scores).argmax(1) == labels).all()


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3000, 4))
    labels = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)  # draws from softmax(logits)
    assert fit_sharpness(log_softmax(logits * 3, axis=1), labels) == pytest.approx(1 / 3, rel=0.08)


def test_fixed_and_broken_clips_are_counted_by_class():
    said = {"a": ([1, 0, 1, 1], 1), "b": ([0, 0, 0, 1], 3)}  # b is the surer, and so decides
    votes = {name: {"mean": sureness * np.eye(2)[classes]} for name, (classes, sureness) in said.items()}
    predictions = Predictions(list("wxyz"), PAIR, votes, {}, np.zeros((4, 2)), None)
    adding_b = analyses.added_streams(predictions, np.array([0, 0, 1, 1]), 2)[1]
    assert adding_b == {"base": "a", "added": "b", "fixed": [1, 0], "broken": [0, 1]}


def test_the_analyses_leave_out_clips_that_lack_a_stream():
    labels = np.array([0, 1, 1])
    right = log_softmax(3 * np.eye(2)[labels], axis=1)
    votes = {"a": {"mean": right, "max": right}, "b": dict.fromkeys(("mean", "max"), right * [[1], [1], [0]])}
    predictions = Predictions(list("xyz"), PAIR, votes, {}, right, np.array([0, 1, 0]))
    found = analyses.compare(predictions, labels, 2, ["b"], ["a", "b"])
    assert found["voting"] == {"b": {"mean": 1, "max": 1}} and found["svm"] == {"a+b": 1}


def test_the_svm_agrees_with_liblinear():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 5
    features = [scale * (rng.random((200, 20)) + 0.5 * np.eye(20)[labels]) for scale in (1e4, 1e-3)]
    joined = np.hstack([normalize(part) for part in features])
    expected = LinearSVC(tol=1e-8).fit(joined, labels).decision_function(joined)
    np.testing.assert_allclose(svm_scores(features, labels, features), expected, atol=0.01)


@pytest.mark.parametrize("people", [1, 5])
def test_stacking_is_not_chosen_for_learning_each_persons_habits(people):
    labels, subjects = np.arange(200) % 5, np.arange(200) * people // 200
    said = np.where(labels == subjects, (labels + 1) % 5, labels)  # each person has one odd gesture
    scores = log_softmax(4 * np.eye(5)[np.stack([said] * 2, 1)], axis=-1)
    scores[:, 1] = log_softmax(scores[:, 1] + 3 * np.eye(5)[labels] * (labels != said)[:, None], axis=-1)
    fusions = fit_fusions(PAIR, scores, labels, 0, subjects)
    assert fusions.chosen.method != "stacking"
    assert (fusions.losses["stacking"] < fusions.losses["logits"]) == (people == 1)


def test_stacking_is_not_chosen_on_clips_that_lack_a_class():
    labels = np.arange(200) % 2
    scores = log_softmax(np.random.default_rng(0).normal(size=(200, 2, 4)) + np.eye(4)[labels, None], axis=-1)
    fusions = fit_fusions(PAIR, scores, labels, 0, np.arange(200) // 40)
    assert min(fusions.losses, key=fusions.losses.get) == "stacking" != fusions.chosen.method
