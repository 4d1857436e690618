"""The same clips, however their folders, table or annotation pickle is arranged."""

import collections
import datetime
import pickle
from itertools import product

import numpy as np
import openpyxl
import pytest
from recordings import depth_frames, film, joint_frames, remux, write, write_images, write_video

from data_builders.my_videos import MyVideos
from gesture_jax.data.names import spellings
from gesture_jax.data.subjects import with_subjects
from gesture_jax.errors import UserError


def clips_of(source):
    return MyVideos.find_clips(str(source))


def arranged(root, layout, groups, labels=("wave", "clap")):
    """Listing decodes nothing, so these videos hold only their names."""
    for group, label in product(groups, labels):
        name = f"{layout.format(group=group, label=label)}/1.mp4"
        write(root / name, name)
    return root


def pairs(clips, field):
    return {(clip.label, getattr(clip, field)) for clip in clips}


@pytest.mark.parametrize("layout", ["{group}/{label}", "{label}/{group}", "all/{group}/videos/{label}"])
@pytest.mark.parametrize("names", [("train", "test"), ("training_set", "Test Set"), ("TrainData", "holdout")])
def test_splits_at_any_level(tmp_path, layout, names):
    labels = ("wave", "train", "clap")
    clips = clips_of(arranged(tmp_path, layout, names, labels))
    assert pairs(clips, "split") == set(product(labels, ("train", "test")))


@pytest.mark.parametrize("stray", ["wave/2.mp4", "wave/spare/2.mp4", "jump/2.mp4"])
def test_a_split_that_some_clips_lack_is_refused(tmp_path, stray):
    write(arranged(tmp_path, "{label}/{group}", ("train", "test")) / stray, "junk")
    with pytest.raises(UserError, match=f"clips in {stray[:-6]} beside them"):
        clips_of(tmp_path)


@pytest.mark.parametrize("layout", ["{group}/{label}", "{label}/{group}", "train/{group}/{label}/day1"])
@pytest.mark.parametrize("people", [("person1", "person2"), ("S01", "S02"), ("subject_ann", "subject_bo")])
def test_subjects_at_any_level(tmp_path, layout, people):
    clips = clips_of(arranged(tmp_path, layout, people, "ab"))
    assert pairs(clips, "subject") == set(product("ab", people))


def test_folders_above_the_classes_that_are_not_numbered_people(tmp_path, caplog):
    days = arranged(tmp_path / "days", "{group}/{label}", ("day1", "day2"), "ab")
    write(days / "day1/stray.mp4", "junk")
    assert pairs(clips_of(days), "subject") == {("a", None), ("b", None)}
    people = ("ann", "bo")
    named = clips_of(arranged(tmp_path / "named", "{group}/{label}", people))
    assert pairs(named, "subject") == set(product(("wave", "clap"), people))
    assert pairs(clips_of(arranged(tmp_path / "usual", "{label}/{group}", people)), "subject") == {
        ("wave", None),
        ("clap", None),
    }
    assert "data.subject" not in caplog.text
    unclear = clips_of(arranged(tmp_path / "unclear", "{group}/{label}", people, ("book", "tea")))
    assert "classes are taken to be ann, bo" in caplog.text
    assert pairs(with_subjects(unclear, "^([^/]+)/"), "subject") == set(product(("book", "tea"), people))


def test_subjects_from_a_pattern(tmp_path):
    for name in ("wave/ann_p1.mp4", "wave/Bo_p02.mp4", "clap/bo_p2.mp4"):
        write(tmp_path / "p9" / name, name)
    clips = clips_of(tmp_path / "p9")
    assert [clip.subject for clip in with_subjects(clips, r"p(\d+)")] == ["2", "2", "1"]
    assert [clip.subject for clip in with_subjects(clips, r"p9/\w+/([^_]+)")] == ["Bo", "Bo", "ann"]
    for regex, cause in {
        "(": "not a regular expression",
        "(a)(b)": "2 groups",
        "(ann)": "no subject in .*bo_p2",
        "mp4": "the one subject 'mp4'",
    }.items():
        with pytest.raises(UserError, match=cause):
            with_subjects(clips, regex)
    for name in ("wave/ann_p1.mp4", "wave/Bo_p02.mp4"):
        write_video(tmp_path / "p9" / name, film(2))
    with pytest.raises(UserError, match="same recording"):
        with_subjects(clips_of(tmp_path / "p9"), r"p(\d+)")


def test_class_folders_of_arrays(tmp_path):
    for seed, label in enumerate("ab"):
        for kind, array in {"skeleton": joint_frames(seed=seed), "depth": depth_frames(seed=seed)}.items():
            np.save(write(tmp_path / kind / label / "1.npy"), array)
    write_images(tmp_path / "skeleton/a", film(1), "plot.png")
    for kind, expected in {"skeleton": joint_frames(seed=1), "depth": depth_frames(seed=1)}.items():
        clips = clips_of(tmp_path / kind)
        assert [(clip.id, list(clip.inputs)) for clip in clips] == [("a/1.npy", [kind]), ("b/1.npy", [kind])]
        np.testing.assert_array_equal(clips[1].inputs[kind].read(), expected)


def test_flow_beside_a_clips_frames_is_no_clip(tmp_path):
    for seed, (label, kind) in enumerate(product("ab", ("rgb", "flow_x"))):
        write_images(tmp_path / label / "1" / kind, film(2, seed=seed))
    assert [clip.id for clip in clips_of(tmp_path)] == ["a/1/rgb", "b/1/rgb"]


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["swipe left", "swipe_left", "Swipe-Left", "swipe\u00a0 left"], 1),
        (["1", "1.0", "01", "1,00"], 1),
        (["s1", "S01", "s_1"], 1),
        (["1", "-1", "10", "1.1", "1.10", "1.01", "1_1", "11", "0", "1.000"], 10),
        (["A", "A-", "A+", "-", "_"], 5),
    ],
)
def test_spellings_of_one_name(names, count):
    assert len(set(spellings(names, "classes"))) == count
    assert spellings(names[::-1], "classes") == spellings(names, "classes")[::-1]


@pytest.mark.parametrize("copy", ["copy.mkv", "copy.ts", "copy.mov"])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_remuxed_copy_is_the_same_recording(tmp_path, copy, codec, caplog):
    original = write_video(tmp_path / "train/a/1.mp4", film(), codec)
    write_video(tmp_path / "test/b/2.mp4", np.concatenate([film()[:-1], film(1, seed=3)]), codec)
    copy = remux(original, tmp_path / "train/b" / copy)
    assert [clip.copy_of for clip in clips_of(tmp_path)] == [None, None, "train/a/1.mp4"]
    assert f"train/a/1.mp4 and train/b/{copy.name} show the same recording, but are labelled" in caplog.text
    copy.rename(tmp_path / "test/b" / copy.name)
    with pytest.raises(UserError, match="same recording, but their splits"):
        clips_of(tmp_path)


def test_a_table_that_lacks_many_files_is_refused(tmp_path):
    table = write(tmp_path / "t.csv", "skeleton,label\n" + "".join(f"{n}.npy,{n % 2}\n" for n in range(20)))
    for number in range(17):
        write(tmp_path / f"{number}.npy")
    with pytest.raises(UserError, match=r"3 of the 20 skeleton files .* line 19"):
        clips_of(table)
    write(tmp_path / "17.npy")
    assert len(clips_of(table)) == 20


@pytest.mark.parametrize(("column", "name"), [("path", "a.mp4"), ("path", "frames"), ("skeleton", "a.npy")])
def test_a_span_past_the_end(tmp_path, column, name):
    write_video(tmp_path / "a.mp4", film(20), audio=5)
    write_images(tmp_path / "frames", film(20))
    np.save(tmp_path / "a.npy", joint_frames(20))
    text = f"{column},label,Start (s),end_time,fps\n{name},a,NA,5E-01,10\n{name},b,{{}},10\n"
    clips = clips_of(write(tmp_path / "t.csv", text.format("1.5,2.9")))
    assert [len(source.read()) for clip in clips for source in clip.inputs.values()] == [5, 5]
    for span in ("1.5,3.1", "1.5,01:02:00", "2.1,"):
        with pytest.raises(UserError, match=r"Line 3 .* lasts 2\.00 s"):
            clips_of(write(tmp_path / "t.csv", text.format(span)))


def test_a_table_with_decimal_points_wide_digits_and_totals(tmp_path):
    write(tmp_path / "a.npy")
    text = "skeleton,label,subject,end\na.npy,1.0,7.0,\uff12\nb.npy,2.0,,3\nTotal,,7,5\n"
    assert [(clip.id, clip.label, clip.subject) for clip in clips_of(write(tmp_path / "t.csv", text))] == [
        ("a.npy@0-2", "1", "7"),
        ("b.npy@0-3", "2", None),
    ]


def test_a_workbook(tmp_path):
    write(tmp_path / "a.npy")
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Clips")
    for row in (
        ["Our clips"],
        ["Skeleton", "Label", "Subject", "Start", "End"],
        ["a.npy", 1, "ann", 0.1 + 0.2, datetime.time(0, 0, 2, 500000)],
        ["a.npy", 2.0, None, datetime.time(1, 2), "1:04"],
    ):
        sheet.append(row)
    sheet.merge_cells("C3:C4")
    sheet["D4"].number_format = "h:mm"
    book.save(path := tmp_path / "t.xlsx")
    assert [(clip.id, clip.label, clip.subject) for clip in clips_of(path)] == [
        ("a.npy@0.3-2.5", "1", "ann"),
        ("a.npy@62-64", "2", "ann"),
    ]
    sheet["B4"] = "=B3+1"
    book.save(path)
    with pytest.raises(UserError, match=r"Line 4 .* formula without a result"):
        clips_of(path)
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(UserError, match="each of the sheets Clips, Clips Copy"):
        clips_of(path)
    with pytest.raises(UserError, match="cannot be read as a workbook"):
        clips_of(write(path, "path,label"))


def annotations():
    rng = np.random.default_rng(0)
    entries = [
        {
            "frame_dir": f"P{number}",
            "label": np.int64(number % 2),
            "keypoint": np.asfortranarray(rng.random((2, 30, 17, 2)), ">f2"),
            "keypoint_score": rng.random((30, 2, 17)).astype("f4").swapaxes(0, 1),
        }
        for number in range(40)
    ]
    split = collections.defaultdict(list, xsub_train=["P0", "P1"], xsub_val=["P2"], train1=["P3", "P2"])
    return {"split": split, "annotations": entries}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_an_annotation_pickle(tmp_path, protocol):
    content = annotations()
    path = write(tmp_path / "ntu.pkl", pickle.dumps(content, protocol))
    with pytest.raises(UserError, match=r"ntu\.pkl:xsub or ntu\.pkl:1"):
        clips_of(path)
    clips = clips_of(f"{path}:xsub")
    assert [(clip.id, clip.label, clip.split) for clip in clips] == [
        ("P0", "0", "train"), ("P1", "1", "train"), ("P2", "0", "validation"),
    ]  # fmt: skip
    sent, entry = pickle.dumps(clips[1].inputs["skeleton"]), content["annotations"][1]
    assert len(sent) < path.stat().st_size / 20
    joints = pickle.loads(sent).read()
    np.testing.assert_array_equal(joints[..., :2], entry["keypoint"])
    np.testing.assert_array_equal(joints[..., 2], entry["keypoint_score"])
    assert len(clips_of(write(path, pickle.dumps(content["annotations"], protocol)))) == 40


def test_a_pickle_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    for content, cause in (
        (Touch(), r"names _?io\.open"),
        (np.array([Touch()]), "array of object"),
        ({"annotations": [{"frame_dir": "a"}]}, "lacks 'keypoint'"),
        (7, "not an annotation file"),
    ):
        with pytest.raises(UserError, match=cause):
            clips_of(write(tmp_path / "a.pkl", pickle.dumps(content)))
    assert not (tmp_path / "touched").exists()
