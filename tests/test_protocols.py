from collections import Counter
from dataclasses import replace
from itertools import product

import pytest

from gesture_jax.data.clip import Clip
from gesture_jax.data.mirroring import parse_mirror
from gesture_jax.data.protocols import (
    cross_validation,
    given_splits,
    holdout,
    out_of_fold,
    random_splits,
    split_validation,
)
from gesture_jax.errors import UserError


def clips_of(subjects, takes=1, labels="abc"):
    return [Clip(f"{s}{label}{t}", label, {}, s) for s, label, t in product(subjects, labels, range(takes))]


def ids(clips):
    return sorted(clip.id for clip in clips)


def subjects(clips):
    return {clip.subject for clip in clips}


def test_cross_validation_is_stratified_and_tests_each_clip_once():
    clips = clips_of([None], 20, "ab") + clips_of([None], 5, "c")
    folds = cross_validation(clips)
    assert ids(clip for fold in folds for clip in fold.test) == ids(clips)
    for fold in folds:
        assert Counter(clip.label for clip in fold.test) == {"a": 4, "b": 4, "c": 1}
        assert ids([*fold.train, *fold.test]) == ids(clips)
    assert folds == cross_validation(clips)


@pytest.mark.parametrize(("people", "count"), [(2, 2), (8, 5)])
def test_cross_validation_keeps_people_apart(people, count):
    folds = cross_validation(clips_of(range(people), 2))
    assert len(folds) == count
    assert all(fold.test and not subjects(fold.train) & subjects(fold.test) for fold in folds)


def test_classes_of_one_performer_each_are_split_by_clip():
    (fold,) = holdout(clips_of([1], 10, "a") + clips_of([2], 10, "b"))
    assert Counter(clip.label for clip in fold.test) == {"a": 2, "b": 2}


@pytest.mark.parametrize("takes", [(16, 1, 1, 1, 1), (30, 30, *[1] * 15), (9, 8, 7, 3, 2, 1), (2,) * 10])
def test_a_holdout_tests_about_a_fifth_on_new_people(takes):
    (fold,) = holdout([clip for person, count in enumerate(takes) for clip in clips_of([person], count)])
    assert 0.15 <= len(fold.test) / (3 * sum(takes)) <= 0.25
    assert fold.drawn and not subjects(fold.train) & subjects(fold.test)


def test_a_holdout_divides_a_person_who_has_nearly_every_clip():
    (fold,) = holdout(clips_of([1], 39) + clips_of([2], 1))
    assert Counter(clip.label for clip in fold.test) == dict.fromkeys("abc", 8)


@pytest.mark.parametrize("person", range(5))
def test_a_holdout_trains_on_a_class_that_one_person_recorded(person):
    (fold,) = holdout(clips_of(range(5), 8) + clips_of([person], 2, "d"))
    assert person in subjects(fold.train) - subjects(fold.test)


def test_random_splits_are_stratified_and_share_no_test_clip():
    clips = clips_of(range(10), 2)
    folds = random_splits(clips)
    assert len({clip.id for fold in folds for clip in fold.test}) == 30
    for fold in folds:
        assert ids([*fold.train, *fold.validation, *fold.test]) == ids(clips)
        for side in (fold.validation, fold.test):
            assert Counter(clip.label for clip in side) == dict.fromkeys("abc", 2)


def test_copies_stay_together():
    clips = clips_of([None], 10)
    clips += [replace(clip, id=f"copy of {clip.id}", copy_of=clip.id) for clip in clips]
    sides = [(fold.train, fold.test) for fold in cross_validation(clips)] + [split_validation(clips, 0)]
    for first, second in sides:
        assert second and not {clip.id[-6:] for clip in first} & {clip.id[-6:] for clip in second}


def test_given_splits_and_their_stand_ins():
    train, validation, test = (
        [replace(clip, split=split) for clip in clips_of([split], 5)]
        for split in ("train", "validation", "test")
    )
    (fold,) = given_splits(train + validation + test)
    assert (fold.train, fold.validation, fold.test, fold.stand_in) == (train, validation, test, "")
    (fold,) = given_splits(train + validation)
    assert (fold.train, fold.test, fold.stand_in) == (train, validation, "the validation split")
    assert not fold.validation
    (fold,) = given_splits(train)
    assert (len(fold.train), len(fold.test)) == (12, 3) and "held out" in fold.stand_in


def test_out_of_fold_holds_out_each_person_once_but_never_a_whole_class():
    clips, rare = clips_of(range(4)), Clip("rare", "d", {}, 0)
    parts = out_of_fold([*clips, rare], 2)
    assert ids(clip for _, held in parts for clip in held) == ids(clips)
    for fit, held in parts:
        assert rare in fit
        assert not {clip.subject for clip in fit if clip != rare} & {clip.subject for clip in held}
    assert out_of_fold(clips_of([0]), 2) == [(clips_of([0]), [])]


def test_validation_holds_out_people_or_else_clips():
    fit, validation = split_validation(clips_of(range(10)), 0)
    assert (len(subjects(fit)), len(subjects(validation))) == (8, 2)
    fit, validation = split_validation(clips_of([None], 10, "a") + clips_of([None], 1, "b"), 0)
    assert [clip.label for clip in validation] == ["a", "a"] and len(fit) == 9


@pytest.mark.parametrize(
    ("text", "mirrored"),
    [("", {"x": "y"}), ("off", None), ("same", {}), ("a:b, c d:", {"a": "b", "b": "a", "c d": ""})],
)
def test_mirroring(text, mirrored):
    assert parse_mirror(text, ["a", "b", "c d"], {"x": "y"}) == mirrored


@pytest.mark.parametrize(
    ("text", "cause"), [("yes", "Write auto, off"), ("a:z", "are a, b"), ("a:b,a:c", "two")]
)
def test_bad_mirroring(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_mirror(text, "abc", None)


def test_footage_that_shows_every_class_leaves_some_to_fit():
    clips = [Clip(f"{film}{label}", label, {}, copy_of=film) for film in "xy" for label in "abcdef"]
    for seed in range(10):
        fit, _ = split_validation(clips, seed)
        assert {clip.label for clip in fit} == set("abcdef")
