"""The user's own recordings, from folders and from CSV files."""

import csv
import json
import shutil
import unicodedata
from itertools import product

import numpy as np
import pytest
from recordings import assert_same_film, build, film, joint_frames, stored, write, write_images, write_video

from data_builders.my_videos import MyVideos, auto
from gesture_jax.data.clip import Clip
from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.run import run_experiment


def record(root, *names):
    for seed, name in enumerate(names):
        (write_video if "." in name else write_images)(root / name, film(2, seed=seed))
    return root


def found(source, *fields):
    return [tuple(getattr(clip, field) for field in fields) for clip in MyVideos.find_clips(str(source))]


def test_class_folders(tmp_path):
    accented = unicodedata.normalize("NFD", "olá")
    root = record(
        tmp_path / "raw/unzipped", f"{accented}/a b.MP4", "train/ann/1.avi", "挥手/frames", "stray.mp4"
    )
    write_video(root / "挥手/portrait.mov", film(3, 64, 48))
    for litter in ("train/._1.avi", "train/Thumbs.db", "train/notes.txt", ".trash/x/1.mp4", "挥手/cover.png"):
        write(root / litter, "junk")
    write(root / "train/empty.mp4")
    dataset = build(MyVideos, root, tmp_path, "rgb")
    assert [clip.id for clip in dataset.clips] == [
        "olá/a b.MP4",
        "train/ann/1.avi",
        "挥手/portrait.mov",
        "挥手/frames",
    ]
    assert dataset.all_classes == ["olá", "train", "挥手"]
    assert dataset.skipped == [{"id": "train/empty.mp4", "reason": "empty.mp4 is empty"}]
    assert dataset.mirrored is None and not dataset.partial
    assert_same_film(stored(dataset, "rgb", "挥手/frames"), film(2, seed=2))
    (root / "stray.mp4").unlink()
    assert found(root.parent, "id", "label") == found(root, "id", "label")


def test_split_folders(tmp_path):
    record(
        tmp_path, "Train/Wave/1.avi", "Train/clap/1.avi", "test/2.avi", "test/wave/1.avi", "val/clap/1.avi"
    )
    assert found(tmp_path, "label", "split") == [
        ("Wave", "train"), ("clap", "train"), ("", "test"), ("Wave", "test"), ("clap", "validation"),
    ]  # fmt: skip
    record(tmp_path, "old/wave/1.avi")
    with pytest.raises(UserError, match="clips in old beside them"):
        found(tmp_path)


@pytest.mark.parametrize("names", [(), ("1.avi", "2.avi"), ("wave/1.avi", "wave/2.avi")])
def test_too_few_classes(tmp_path, names):
    with pytest.raises(UserError, match=r"two classes are needed.*folder of clips for each class"):
        found(record(tmp_path, *names))


@pytest.mark.parametrize(
    "text",
    [
        "path,label,subject\nclips/Añ 1.avi,wave,s7\nclips/2.avi,NA,7\n",
        "\ufeffPath;LABEL; Subject ;\r\n;;;\r\nclips\\Añ 1.avi;wave;s7;\r\n\r\nclips\\2.avi; NA ;7;\r\n",
        "Title, 1\n\nnote\tsubject\tlabel\tpath\nx\ts7\twave\tCLIPS/añ 1.AVI\n\t7\tNA\t./clips/2.avi",
        'sep=,\r"path","label","subject","note"\r"clips/Añ 1.avi", "wave","s7","a,\rb"\rclips/2.avi,NA,7\r',
    ],
)
def test_sheets_as_they_are_saved(tmp_path, text):
    record(tmp_path, "clips/Añ 1.avi", "clips/2.avi")
    sheet = write(tmp_path / "clips.csv", text)
    assert found(sheet, "label", "subject") == [("wave", "s7"), ("NA", "7")]
    for seed, (inputs,) in enumerate(found(sheet, "inputs")):
        assert_same_film(inputs["video"].read(), film(2, seed=seed))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,class\na.avi,a", "columns label, and path or depth or skeleton"),
        ("path,label,label\na.avi,a,b", "two columns named label"),
        ("path,label\né.avi,a".encode("cp1252"), "not UTF-8"),
        ("path,label\n\n,a", "Line 3 .* names no file"),
        ("path,label\na.avi,left,right", "Line 2 .* more cells"),
        ('path,label\na.avi,"a\nb.avi,b\nc.avi,c', "quotation marks"),
        ("path,label,split\na.avi,a,train\nb.avi,b,", "Line 3 .* split is ''"),
        ("path,label,split\na.avi,a,train\na.avi,a,test", "same recording is listed twice"),
        ("path,label,start,end\na.avi,a,2,1", "end is not after"),
        ("path,label,start\na.avi,a,-1", "'-1' is not a time"),
        ('path,label,start\na.avi,a,"1,234.5"', "is not a time"),
        ("path,label\na.avi,a\nb.avi,#N/A", "Line 3 .* label is a formula without a result"),
        ("path,label\na.npy,a", "name that column skeleton"),
        ("path,label,fps\na.avi,a,0", "its fps is '0'"),
        ("path,label\na.avi,a\na.avi,b", "listed twice, as 'a' and as 'b'"),
    ],
)
def test_bad_sheets(tmp_path, text, cause):
    write(tmp_path / "a.avi")
    with pytest.raises(UserError, match=cause):
        found(write(tmp_path / "clips.csv", text))


def test_parts_of_a_long_video(tmp_path):
    long = film(30)
    write_video(tmp_path / "long.mp4", long)
    text = "path;label;start;end;split\nlong.mp4;a;;1,2;train\nlong.mp4;b;0:01.2;;test\ngone.mp4;b;;;test\n"
    dataset = build(MyVideos, write(tmp_path / "clips.csv", text), tmp_path, "rgb")
    assert_same_film(stored(dataset, "rgb", "long.mp4@0-1.2"), long[:12])
    assert_same_film(stored(dataset, "rgb", "long.mp4@1.2-"), long[12:])
    assert "No such file" in dataset.skipped[0]["reason"]
    with pytest.raises(UserError, match="same recording, but their splits are train and test"):
        found(write(tmp_path / "clips.csv", text.replace("0:01.2", "1")))


@pytest.mark.parametrize("name", ["1.avi", "frames"])
def test_a_copy_on_both_sides_is_refused(tmp_path, name):
    record(tmp_path, f"train/a/{name}", "train/b/2.avi", "test/b/3.avi")
    for side in ("train", "test"):
        write(tmp_path / side / "b/broken.avi", "junk")
    copy = shutil.copy if "." in name else shutil.copytree
    copy(tmp_path / "train/a" / name, tmp_path / "train/a" / f"copy {name}")
    footage = dict(found(tmp_path, "id", "footage"))
    assert footage[f"train/a/{name}"] == footage[f"train/a/copy {name}"] != footage["train/b/2.avi"]
    copy(tmp_path / "train/a" / name, tmp_path / "test" / f"unlabelled {name}")
    copy(tmp_path / "train/a" / name, tmp_path / "test/b" / f"renamed {name}")
    with pytest.raises(UserError, match=f"renamed {name} and train/a/.* show the same recording"):
        found(tmp_path)


def test_mostly_unreadable_files_stop_the_run(tmp_path):
    record(tmp_path, "a/1.avi")
    for name in ("a/2.mp4", "b/1.mp4"):
        write(tmp_path / name, "version https://git-lfs")
    with pytest.raises(UserError, match=r"2 of the 3 clips .* 2\.mp4 cannot be read as a video"):
        build(MyVideos, tmp_path, tmp_path / ".built", "rgb")


@pytest.mark.parametrize(("count", "tested"), [(60, [12] * 5), (160, [32])])
def test_small_sets_are_cross_validated(count, tested):
    clips = [Clip(str(index), "abcd"[index % 4], {}) for index in range(count)]
    assert [len(fold.test) for fold in auto(clips)] == tested


def test_defaults():
    settings = load_settings("my_videos")
    assert settings.defaults.choose_streams and {"pose", "person", "hands"} <= set(settings.streams)
    assert settings.data.mirror == "auto" and all(stream.mirror for stream in settings.streams.values())
    assert settings.streams["pose"].sampler(settings.modalities, "ab", None).twins == (None, None)
    assert settings.streams["pose"].sampler(settings.modalities, "ab", {}).twins == (0, 1)


def run(folder, rows, **overrides):
    """Trains a few steps on skeletons. `rows` are a label and a split each."""
    lines = ["path,label,split,skeleton"]
    for seed, (label, split) in enumerate(rows):
        np.save(folder / f"{seed}.npy", joint_frames(4, 17, seed))
        lines.append(f",{label},{split},{seed}.npy")
    overrides |= {
        "data.source": str(write(folder / "clips.csv", "\n".join(lines))),
        "data.dir": str(folder / "built"),
        "streams.skeleton.train.steps": "2",
    }
    results = run_experiment(
        load_settings("my_videos:streams=skeleton,size=small", overrides), folder / "run"
    )
    with (folder / "run/predictions.csv").open(encoding="utf-8") as file:
        return results, list(csv.DictReader(file))


def units(folder):
    return {path.name for path in (folder / "run/streams/skeleton").iterdir()}


def test_a_small_set_from_end_to_end(tmp_path):
    results, rows = run(
        tmp_path, [(label, "") for label in "ab" * 5], refit="false", **{"data.mirror": "a:b"}
    )
    assert sorted(row["id"] for row in rows) == [f"{seed}.npy" for seed in range(10)]
    assert "Subjects are unknown, so accuracy on new people may be lower." in results["notes"]
    assert units(tmp_path) == {"all_clips", *(f"fold_{number}_fit" for number in range(1, 6))}
    assert json.loads((tmp_path / "run/model/model.json").read_bytes())["mirrored"] == {"a": "b", "b": "a"}


def test_test_labels_change_no_prediction(tmp_path):
    given = [*product("abab", ["train"]), *product("ab", ["val"])]
    outcomes = []
    for name in ("ab", "ba"):
        (tmp_path / name).mkdir()
        results, rows = run(tmp_path / name, [*given, *product(name, ["test"]), ("", "test")])
        assert (results["test_clips"], results["unlabelled_clips"]) == (2, 1)
        assert [row["label"] for row in rows] == [*name, ""]
        assert units(tmp_path / name) == {"holdout_fit"}
        outcomes.append([(row["id"], row["predicted"], row["confidence"]) for row in rows])
    assert outcomes[0] == outcomes[1]


def test_a_split_beside_a_misnamed_one_is_refused(tmp_path):
    for folder in ("train/wave", "train/clap", "eval/wave", "eval/clap"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "1.mp4").write_text(folder)
    with pytest.raises(UserError, match="clips in eval beside them"):
        MyVideos.find_clips(str(tmp_path))
