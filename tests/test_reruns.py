"""What a user's own clips train, and what a changed listing or a damaged file trains again."""

import csv
import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from recordings import InProcess, depth_frames, joint_frames, write

from gesture_jax.data.protocols import cross_validation
from gesture_jax.errors import UserError
from gesture_jax.experiment import folds, workdir
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import open_experiment, run_experiment
from gesture_jax.experiment.split import Split
from gesture_jax.experiment.unit import StreamTraining
from gesture_jax.inference.recognizer import Recognizer
from gesture_jax.training.loop import Training
from gesture_jax.training.progress import Progress, one_bar

# The clip's number, label, subject and split.
GIVEN = [(n, "ab"[n % 2], f"p{n // 4}", ("train", "train", "val", "test")[n // 4]) for n in range(16)]
UNEVEN = [(n, "ab"[n % 2], "busy" if n < 16 else f"p{n // 2}", "") for n in range(20)]


class Lab:
    """A folder with clips, their table, and a work directory."""

    def __init__(self, folder, patch):
        self.folder, self.run_dir, self.patch = folder, folder / "run", patch
        self.trained, self.runner, train = [], InProcess(), Training.run
        patch.setattr(Training, "run", lambda *args: self.trained.append(args[2]) or train(*args))
        patch.setattr("gesture_jax.experiment.settings.run_locally", self.runner)
        patch.setattr("gesture_jax.report.page.render_report", lambda results, *_: str(results["classes"]))

    def skip_steps(self):
        """Keeps each network's initial weights, which spares compiling its training step."""

        def run(training, folder, title, keep):
            self.trained.append(title)
            keep(variables := training.init().variables)
            return variables

        self.patch.setattr(Training, "run", run)

    def settings(
        self, rows, protocol="auto", name="{}.npy".format, streams="skeleton", depth=lambda n: False
    ):
        lines = ["path,skeleton,depth,label,subject,split"]
        for number, *cells in rows:
            files = {name(number): joint_frames(4, 17, number), f"d{number}.npy": depth_frames(seed=number)}
            for file, array in files.items():
                np.save(self.folder / file, array)
            lines.append(",".join(["", name(number), f"d{number}.npy" * depth(number), *cells]))
        overrides = {f"streams.{stream}.train.steps": "2" for stream in streams.split("+")} | {
            "data.source": str(write(self.folder / "clips.csv", "\n".join(lines))),
            "data.dir": str(self.folder / "built"),
            "data.protocol": protocol,
            "data.mirror": "off",
        }
        return load_settings(f"my_videos:streams={streams},size=small", overrides)

    def run(self, rows, **options):
        return run_experiment(self.settings(rows, **options), self.run_dir)

    def predictions(self):
        with (self.run_dir / "predictions.csv").open(encoding="utf-8") as file:
            return {row.pop("id"): row for row in csv.DictReader(file)}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    return Lab(tmp_path, monkeypatch)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        lab = Lab(tmp_path_factory.mktemp("first"), patch)
        assert lab.run(GIVEN)["train_clips"] == 8
        return lab


@pytest.fixture
def finished(first_run, lab):
    shutil.copytree(first_run.folder, lab.folder, dirs_exist_ok=True)
    return lab


def test_sorting_moving_renaming_and_correcting_train_and_extract_nothing(finished):
    before, names = finished.predictions(), {"a": "z", "b": "a"}
    rows = [(n, "z" if n == 15 else names[label], *rest) for n, label, *rest in reversed(GIVEN)]
    results = finished.run([*rows, (99, "", "", "")], name=lambda n: f"{n ^ 1}.npy")  # neighbours swap names
    assert (finished.trained, finished.runner.made) == ([], ["98.npy"])
    after = finished.predictions()
    for number in range(12, 16):
        old, new = before[f"{number}.npy"], after[f"{number ^ 1}.npy"]
        assert (new["predicted"], new["confidence"]) == (names[old["predicted"]], old["confidence"])
    assert after["14.npy"]["label"] == "z" and after.pop("98.npy")["label"] == ""
    assert results["fused"]["top1"] == np.mean([row["label"] == row["predicted"] for row in after.values()])
    assert Recognizer.load(finished.run_dir).classes == ("z", "a")
    assert "'z'" in (finished.run_dir / "report.html").read_text()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, "b", "p0", "train"), *GIVEN[1:]], "0.npy was trained on as 'a' and is now 'b'"),
        ([(0, "a", "p1", "train"), *GIVEN[1:]], "0.npy had the subject 'p0' and now has 'p1'"),
        ([(0, "a", "p0", "test"), *GIVEN[1:]], "0.npy had the split 'train' and now has 'test'"),
        (GIVEN[1:], "0.npy is gone"),
        ([*GIVEN, (16, "a", "p0", "train")], "16.npy is new"),
        ([(100, *GIVEN[0][1:]), *GIVEN[1:]], "0.npy has other frames"),
    ],
)
def test_any_other_change_is_refused_with_its_clip(finished, rows, message):
    with pytest.raises(UserError) as error:
        finished.run(rows, name=lambda n: f"{n % 100}.npy")
    assert str(error.value).splitlines()[1:-1] == [f"  {message}"]


@pytest.mark.parametrize(
    "name",
    [
        "results.json", "predictions.csv", "clips.json", "outputs.json", "model/model.json",
        "model/streams/skeleton.safetensors", "streams/skeleton/holdout_fit/test_scores.npz",
    ],
)  # fmt: skip
def test_a_damaged_file_is_made_again(finished, name):
    path = finished.run_dir / name
    sound = path.read_bytes()
    for content in (b"", sound[:200] + bytes([sound[200] ^ 1]) + sound[201:] if len(sound) > 200 else b"{}"):
        write(path, content)
        if "scores" in name:  # they are read only while there is work to do
            (finished.run_dir / "report.html").unlink()
        finished.run(GIVEN)
        assert path.read_bytes() == sound and not finished.trained


@pytest.mark.parametrize("text", ["", "[]", "[{}]", '{"format_version": "", "settings": 1}'])
def test_what_cannot_be_made_again_is_named(finished, caplog, text):
    write(finished.run_dir / "streams/skeleton/holdout_fit/history.json", text)
    (finished.run_dir / "report.html").unlink()
    finished.run(GIVEN)
    assert "holdout_fit/history.json is damaged" in caplog.text
    write(finished.run_dir / "settings.json", text)
    with pytest.raises(UserError, match=r"^[^\n]*settings\.json is damaged[^\n]*$"):
        finished.run(GIVEN)


def test_a_finished_directory_of_the_first_release_is_kept_and_can_then_be_sorted(finished):
    for name in ("clips.json", "outputs.json"):
        (finished.run_dir / name).unlink()
    write(finished.run_dir / "report.html", "as it was")
    finished.run(GIVEN)
    assert (finished.run_dir / "report.html").read_text() == "as it was"
    finished.run(GIVEN[::-1])
    assert not finished.trained


@pytest.mark.parametrize("more", [[], [(20, "c", "busy", "")]])
def test_an_unfinished_directory_of_the_first_release_keeps_its_holdout(lab, more):
    settings = lab.settings(UNEVEN + more, "holdout")
    dataset = settings.build()
    old = max(cross_validation(dataset.clips), key=lambda fold: len(fold.test))
    digest = workdir.data_digest(dataset, [old], ["a", "b"])
    write(
        lab.run_dir / "settings.json",
        json.dumps({"format_version": 1, "data.digest": digest, "settings": {}}),
    )
    for _ in range(2):
        with open_experiment(settings, lab.run_dir) as (context, (fold,)):
            assert [clip.id for clip in fold.test] == [clip.id for clip in old.test]
            assert context.classes == ["a", "b"]


def test_a_drawn_holdout_tests_a_fifth_and_the_model_trains_on_all(lab, caplog):
    rows = [*UNEVEN, (20, "c", "busy", "")]
    lab.skip_steps()
    with caplog.at_level("INFO", "gesture_jax"):
        results = lab.run(rows, protocol="holdout")
    assert (results["test_clips"], results["train_clips"]) == (4, 21)
    assert "3 classes: a (10), b (10), c (1)" in caplog.text and results["split"] in caplog.text
    manifest = Recognizer.load(lab.run_dir).manifest
    assert manifest.classes == ("a", "b", "c") and manifest.sharpness["skeleton"] != 1
    before = lab.predictions()
    lab.run(rows[::-1], protocol="holdout")
    assert lab.predictions() == before
    assert lab.trained == ["skeleton/holdout_refit", "skeleton/all_clips"]


def test_folds_weigh_streams_on_their_training_clips_and_a_clip_may_lack_one(lab, monkeypatch):
    rows = [(n, "ab"[n % 2], f"p{n // 4}", "") for n in range(8)]
    fitted_on, fit = [], folds.HeldOut.fit
    monkeypatch.setattr(folds.HeldOut, "fit", lambda *args: fitted_on.append(args[0].clips) or fit(*args))
    monkeypatch.setattr("gesture_jax.evaluation.fusion.methods_for", lambda members: ["logits"])  # faster
    lab.skip_steps()
    results = lab.run(rows, streams="depth+skeleton", depth=lambda n: n % 4 > 0)
    assert len(lab.trained) == 2 * (2 * 3 + 1)  # for each stream, three in each fold, then all clips
    assert [results["streams"][name]["test_clips"] for name in ("depth", "skeleton")] == [6, 8]
    tested = [{int(clip.lstrip("d")[0]) // 4 for clip in list(lab.predictions())[n : n + 4]} for n in (0, 4)]
    assert [{int(clip.subject[1]) for clip in clips} for clips in fitted_on] == [*tested[::-1], {0, 1}]

    # The saved model answers for a clip without depth as it does when `predict` is given none.
    lab.run([*rows, (8, "", "", "")], streams="depth+skeleton", depth=lambda n: n % 4 > 0)
    said = Recognizer.load(lab.run_dir).predict(skeleton=lab.folder / "8.npy")
    row = lab.predictions()["8.npy"]
    assert (row["predicted"], float(row["confidence"])) == (
        said.label,
        pytest.approx(said.confidence, abs=1e-4),
    )


@pytest.mark.parametrize(("rare", "share"), [(1, 1 / 2), (11, 11 / 31)])
def test_only_rare_classes_are_shown_more_often(lab, rare, share):
    rows = [(n, "a" if n < 20 else "b", "", "") for n in range(20 + rare)]
    with open_experiment(lab.settings([*rows, (99, "b", "", "")], "holdout"), lab.run_dir) as (context, _):
        unit = StreamTraining(context, "skeleton", "any", context.dataset.clips[:-1])
        labels = next(unit._batches(40 * 31, 0))["label"]
        np.testing.assert_array_equal(next(unit._batches(31, 7))["label"], labels[7 * 31 : 8 * 31])
    assert Counter(labels)[1] / len(labels) == pytest.approx(share)


def test_a_protocol_may_relabel_its_clips(lab):
    dataset = lab.settings(UNEVEN).build()
    split = Split.of(dataset, cross_validation([replace(c, label=c.label * 2) for c in dataset.clips]))
    assert split.classes == ["aa", "bb"] and Counter(c.label for c in split.clips) == {"aa": 10, "bb": 10}


def test_one_line_shows_the_time_left_of_all_trainings(tmp_path, capsys, monkeypatch):
    clock = iter([0, 30, 31, 32, 32, 40, 50])
    monkeypatch.setattr("gesture_jax.training.progress.time", type("", (), {"perf_counter": clock.__next__}))
    with one_bar({"fast/1": 30, "slow/1": 30, "fast/2": 30, "slow/2": 30}):
        for title, steps in (("fast/1", (10, 20, 30)), ("slow/1", (10, 20))):
            progress = Progress(tmp_path / title, title, 0, 30, 1)
            for step in steps:
                progress.record(step, {"loss": 1.0}, 0)
            progress.close()
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1 and "00:43 left" in shown.rpartition("\r")[2]  # 30 x 0.1 s and 40 x 1 s
