"""No clip or class of a user's own goes missing without a word, and hopeless streams fail early."""

import json
import logging
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import pytest
from recordings import InProcess, build, film, joint_frames

from gesture_jax import build as build_command
from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.clip import Clip
from gesture_jax.data.protocols import holdout
from gesture_jax.errors import UserError
from gesture_jax.experiment.overview import data_notes
from gesture_jax.modalities.hands.clip import NOTHING
from gesture_jax.modalities.person.target import NOBODY
from gesture_jax.modalities.producer import Source
from gesture_jax.modalities.skeleton import Skeleton

GOOD = {
    "video": Source(lambda *_: film(2, 8, 8), "film"),
    "skeleton": Source(partial(joint_frames, 4, 17), "joints"),
}
EMPTY = {"video": Source.unusable(NOBODY), "skeleton": Source(partial(np.zeros, (4, 17, 3)), "zeros")}
BROKEN = dict.fromkeys(GOOD, Source.unusable("it is truncated"))


class Mine(GestureBuilder):
    """The clips that a test sets."""

    PROTOCOLS: ClassVar = {"auto": holdout}
    listed: ClassVar = []

    @classmethod
    def find_clips(cls, source):
        logging.getLogger("gesture_jax.data.files").warning("Ignored %d files.", 2)
        return cls.listed


def clips(label, count, inputs=GOOD, first=0):
    return [Clip(f"{label}{n}", label, inputs, f"p{n % 5}") for n in range(first, first + count)]


@pytest.fixture
def built(tmp_path, monkeypatch):
    def built(listed, *wanted, builder=Mine, **options):
        monkeypatch.setattr(Mine, "listed", listed)
        return build(builder, "here", tmp_path, *(wanted or ["skeleton"]), **options)

    return built


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (clips("c", 2, BROKEN) + clips("c", 1, EMPTY, 2), r"'c' has no .*truncated \(2 clips\).*no body"),
        (clips("background", 1, BROKEN), "'background' has no usable clip: it is truncated"),
        (clips("c", 2, {"video": GOOD["video"]}), "No clip of 'c' has a skeleton file"),
        ([replace(clips("c", 1, BROKEN)[0], split="train"), *clips("c", 1, first=1)], "usable training clip"),
    ],
)  # fmt: skip
def test_a_class_without_a_usable_clip_is_refused(built, rest, message):
    with pytest.raises(UserError, match=message):
        built(clips("a", 3) + clips("b", 3) + rest)


@pytest.mark.parametrize(("modality", "reason"), [("rgb", NOBODY), ("rgb", NOTHING), ("skeleton", "")])
def test_a_background_of_empty_rooms_is_a_note(built, modality, reason):
    empty = EMPTY | {"video": Source.unusable(reason)}
    dataset = built(clips("a", 2) + clips("b", 2) + clips("Background", 40, empty), modality)
    assert len(dataset.clips) == 4
    assert [note[:37] for note in data_notes(dataset, None)[1:]] == ["Background clips that show nobody: 40"]


def test_mostly_missing_files_are_refused(built, tmp_path):
    gone = {"skeleton": replace(BROKEN["skeleton"], path=tmp_path / "gone.npy")}
    with pytest.raises(UserError, match="6 of the 8 clips"):
        built(clips("a", 1) + clips("b", 1) + clips("b", 6, gone, 1))


def test_one_stream_is_enough_except_in_a_benchmark(built):
    class Benchmark(Mine):
        CLASSES = ("a", "b")

    listed = clips("a", 3) + clips("b", 1, {"video": GOOD["video"]})
    listed += clips("b", 1, GOOD | {"video": EMPTY["video"]}, 1)
    dataset = built(listed, "rgb", "skeleton")
    assert len(dataset.clips) == 5 and not dataset.partial
    assert [note[-7:] for note in data_notes(dataset, None)[1:]] == ["1 (b1).", "1 (b0)."]
    assert len(built(listed, "rgb", "skeleton", builder=Benchmark).clips) == 3


@pytest.mark.parametrize(
    ("usable", "wanted", "most"), [(0, ["rgb"], 16), (0, ["rgb", "skeleton"], 32), (86, ["rgb"], 64)]
)
def test_streams_that_cannot_work_fail_within_the_first_clips(built, usable, wanted, most):
    listed = clips("a", usable) + clips("b", 383 - usable, GOOD | {"video": EMPTY["video"]})
    with pytest.raises(UserError, match=f"tried first.*{NOBODY}.*other streams"):
        built(listed, *wanted, runner=(runner := InProcess()))
    assert len(runner.made) <= most


def test_a_bad_start_fails_nothing_and_no_clip_is_made_twice(built, tmp_path):
    listed = clips("a", 20, EMPTY) + clips("a", 20, first=20) + clips("b", 24)
    assert len(built(listed, "rgb", runner=(runner := InProcess())).clips) == 44
    assert sorted(runner.made) == sorted(clip.id for clip in listed)
    assert len(list(tmp_path.glob("mine/*"))) == 1


def test_clips_that_lose_many_frames_are_named(built, monkeypatch):
    monkeypatch.setattr(Skeleton, "tracked", lambda self, encoded: len(encoded["skeleton"]) / 4)
    dataset = built(clips("a", 1) + clips("b", 1, {"skeleton": Source(partial(joint_frames, 2, 17), "")}))
    assert dataset.tracked == {"a0": 1, "b0": 0.5}
    assert data_notes(dataset, None)[-1].endswith("of the frames of b0 (50%).")


def test_build_shows_the_classes_the_subjects_the_split_and_the_notes(built, tmp_path, capsys, monkeypatch):
    built(clips("a", 10) + clips("b", 10) + clips("b", 1, BROKEN, 10))
    monkeypatch.setattr("gesture_jax.cli.keep_compiled_programs", lambda: None)
    flags = ["--config", "my_videos:streams=skeleton", "--config.data.builder=test_usable.Mine"]
    build_command.main([*flags, f"--config.data.dir={tmp_path}", "--json"])
    shown = json.loads(capsys.readouterr().out)
    assert shown["classes"] == {"a": 10, "b": 10}
    assert shown["notes"] == ["Ignored 2 files.", "Clips skipped: 1 (b10). Causes: it is truncated."]
    build_command.main([*flags, f"--config.data.dir={tmp_path}"])
    text = capsys.readouterr().out
    expected = [
        "2 classes: a (10), b (10)",
        "5 subjects: p0 (4), p1",
        "16 clips train and 4",
        *shown["notes"],
    ]
    assert all(line in text for line in expected) and "auto" not in text
