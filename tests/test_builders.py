"""Each builder on generated files in its dataset's format, on a full set of names, and on real files."""

import shutil
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from recordings import (
    action_points,
    assert_same_film,
    build,
    depth_frames,
    film,
    g3d_skeleton,
    joint_frames,
    msr_depth,
    msr_skeleton,
    ntu_skeleton,
    stored,
    write,
    write_images,
    write_video,
)

from data_builders.g3d import G3d
from data_builders.hudaact import Hudaact
from data_builders.isogd import Isogd
from data_builders.msr_daily import MsrDaily
from data_builders.ntu_rgbd import NtuRgbd
from data_builders.shrec17 import Shrec17
from data_builders.utd_mhad import UtdMhad
from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings
from gesture_jax.report.published import PUBLISHED

BUILDERS = [Isogd, Hudaact, UtdMhad, G3d, NtuRgbd, MsrDaily]
FILM, DEPTH, JOINTS = film(4), depth_frames(), joint_frames()


def sizes(builder, protocol, clips):
    return [(len(f.train), len(f.validation), len(f.test)) for f in builder.PROTOCOLS[protocol](clips)]


def described(dataset):
    return [(clip.id, clip.label, clip.subject) for clip in dataset.clips]


def assert_holds(dataset, clip_id, modality, **options):
    """The stored frames are those of the generated files."""
    frames = stored(dataset, modality, clip_id)
    if modality == "rgb":
        assert_same_film(frames, options.get("expected", FILM))
    elif modality == "depth":  # it is cropped or padded around its readings
        expected = options.get("expected", DEPTH)
        assert len(frames) == len(expected)
        assert all(
            set(got.flat) - {0} <= set(raw.flat) and got.any()
            for got, raw in zip(frames, expected, strict=True)
        )
    else:
        np.testing.assert_allclose(frames, options.get("expected", JOINTS), atol=1e-5)


@pytest.fixture
def listing(tmp_path, monkeypatch):
    """Makes a folder seem to hold these files, which is quicker than creating tens of thousands."""

    def pretend(folders):
        walk = [(str(tmp_path / folder), [], list(names)) for folder, names in folders.items()]
        monkeypatch.setattr("gesture_jax.data.files.os.walk", lambda *args, **options: walk)
        return str(tmp_path)

    return pretend


@pytest.mark.parametrize("builder", BUILDERS)
def test_configs_name_their_builders(builder):
    settings = load_settings(builder.name)
    assert settings.data.builder_class is builder
    assert builder.name in PUBLISHED
    assert set(builder.MIRRORED or {}) <= set(builder.CLASSES)
    assert len(set(builder.CLASSES)) == dict(zip(BUILDERS, (249, 13, 27, 20, 60, 16), strict=True))[builder]


@pytest.mark.parametrize("builder", BUILDERS)
def test_a_missing_dataset_says_where_to_get_it(builder, tmp_path):
    write(tmp_path / "USER10/S15_C13_U10_B1.oni")
    for source in ("", str(tmp_path / "absent"), str(tmp_path)):
        with pytest.raises(UserError, match=r"(http|on request).*(Unzip|Unpack|Convert)"):
            builder.find_clips(source)


def test_utd_mhad(tmp_path):
    raw = tmp_path / "raw"
    write_video(raw / "x/RGB-part2/A12_S3_T4_Color.AVI", FILM, "mjpeg", "yuvj420p")
    scipy.io.savemat(raw / "a12_s3_t4_depth.mat", {"d_depth": DEPTH.transpose(1, 2, 0)})
    scipy.io.savemat(raw / "x/a12_s3_t4_skeleton.mat", {"d_skel": JOINTS.transpose(1, 2, 0)})
    for litter in ("__MACOSX/a1_s1_t1_color.avi", "._a1_s1_t1_color.avi", ".DS_Store", "Thumbs.db"):
        write(raw / litter, "junk")
    (raw / "x/loop").symlink_to(raw)
    shutil.copy(raw / "a12_s3_t4_depth.mat", raw / "x")
    dataset = build(UtdMhad, raw, tmp_path, "rgb", "depth", "skeleton", layout="utd_mhad")
    assert described(dataset) == [("a12_s3_t4", "bowling", 3)]
    assert dataset.partial and not dataset.skipped
    for modality in dataset.built:
        assert_holds(dataset, "a12_s3_t4", modality)
    write(raw / "x/a12_s3_t4_depth.mat", "other")
    with pytest.raises(UserError, match="same name but differ"):
        UtdMhad.find_clips(str(raw))


def test_utd_mhad_splits(listing):
    takes = set(product(range(1, 28), range(1, 9), range(1, 5))) - {(8, 1, 4), (23, 6, 4), (27, 8, 4)}
    clips = UtdMhad.find_clips(listing({"RGB": ["a{}_s{}_t{}_color.avi".format(*take) for take in takes]}))
    assert len(clips) == UtdMhad.CLIP_COUNT
    assert sizes(UtdMhad, "cross_subject", clips) == [(431, 0, 430)]
    assert [test for *_, test in sizes(UtdMhad, "8_fold", clips)] == [107, 108, 108, 108, 108, 107, 108, 107]


def test_real_utd_mhad(shared, tmp_path):
    dataset = build(UtdMhad, shared / "utd_mhad", tmp_path, "skeleton", layout="utd_mhad")
    assert len(dataset.clips) == 861 and not dataset.partial
    raw = scipy.io.loadmat(shared / "utd_mhad/Skeleton/a27_s8_t3_skeleton.mat")["d_skel"]
    assert_holds(dataset, "a27_s8_t3", "skeleton", expected=raw.transpose(2, 0, 1))


def isogd_lines(split, labels):
    pairs = [f"{split}/{i // 200 + 1:03d}/M_{i + 1:05d}.avi" for i in range(len(labels))]
    return "".join(f"{m} {m.replace('M_', 'K_')} {label}\n" for m, label in zip(pairs, labels, strict=True))


def test_isogd(tmp_path):
    raw, grey = tmp_path / "raw", np.repeat(FILM[..., :1], 3, -1)
    for folder in ("IsoGD_Phase_1/train", "IsoGD_Phase_1/valid", "IsoGD_phase_2/test"):
        write_video(raw / folder / "001/M_00001.avi", FILM)
        write_video(raw / folder / "001/K_00001.avi", grey)
    from_windows = (
        isogd_lines("train", [26, 19]).replace("/", "\\").replace(" ", ";").replace("\n", "\r\n\r\n")
    )
    write(raw / "IsoGD_Phase_1/Train_List.TXT", "\ufeffIsoGD\r\nrgb;depth;label\r\n" + from_windows)
    write(raw / "IsoGD_Phase_1/valid_list.txt", isogd_lines("valid", [""]))
    write(raw / "IsoGD_phase_2/valid_list.txt", isogd_lines("valid", [249]))
    write(raw / "IsoGD_phase_2/test_list.txt", isogd_lines("test", [0]))
    dataset = build(Isogd, raw, tmp_path, "rgb", "depth")
    assert [(clip.id, clip.label) for clip in dataset.clips] == [
        ("train_00001", "26"),
        ("valid_00001", "249"),
    ]
    assert [clip.id for clip in dataset.unlabelled] == ["test_00001"]
    assert_holds(dataset, "test_00001", "rgb")
    assert stored(dataset, "depth", "valid_00001").dtype == np.uint8
    write(raw / "IsoGD_phase_2/test_list.txt", isogd_lines("test", [5, 0]))
    with pytest.raises(UserError, match=r"Line 2 .* from 1 to 249"):
        Isogd.find_clips(str(raw))


def test_isogd_splits(tmp_path, listing):
    folders = {"": []}
    for split, count in {"train": 35_878, "valid": 5_784, "test": 6_271}.items():
        lines = isogd_lines(split, [1 + index % 249 for index in range(count)])
        folders[""].append(write(tmp_path / f"{split}_list.txt", lines).name)
        for line in lines.splitlines():
            folder, _, name = line.split()[0].rpartition("/")
            folders.setdefault(folder, []).append(name)
    clips = Isogd.find_clips(listing(folders))
    assert len({clip.id for clip in clips}) == Isogd.CLIP_COUNT
    assert sizes(Isogd, "official", clips) == [(35_878, 5_784, 6_271)]


def test_real_isogd(shared, tmp_path):
    dataset = build(Isogd, shared / "isogd", tmp_path, "rgb")
    labels = (shared / "isogd/train_list.txt").read_text().split()[2::3]
    assert [clip.label for clip in dataset.clips] == labels and dataset.partial
    depth = dataset.clips[0].inputs["depth"].read()
    assert (depth.shape, depth.dtype) == ((len(dataset.records("rgb")["train_00001"]), 240, 320), np.uint8)


@pytest.mark.parametrize(
    ("form", "label"), [("valid_labelled", "109"), ("valid_two_columns", ""), ("test_label_zero", "")]
)
def test_real_isogd_lists(shared, tmp_path, form, label):
    split = form.partition("_")[0]
    for name, original in {"train": "train_list", split: f"list_forms/{form}"}.items():
        write(tmp_path / name / "001/M_00001.avi")
        (tmp_path / f"{name}_list.txt").symlink_to(shared / f"isogd/{original}.txt")
    labels = {clip.id: clip.label for clip in Isogd.find_clips(str(tmp_path))}
    assert labels == {"train_00001": "26", f"{split}_00001": label}


def test_ntu_rgbd(tmp_path):
    raw, joints = tmp_path / "raw", joint_frames(4, 25)
    ids = ["S001C002P003R001A010", "S001C002P003R001A011", "S017C003P040R002A060", "S018C001P041R001A061"]
    for clip_id in ids:
        write_video(raw / f"nturgb+d_rgb/{clip_id}_rgb.avi", FILM, "libx264")
        write_images(raw / "nturgb+d_depth_masked" / clip_id, DEPTH, "MDepth-{:08d}.png")
        write(raw / f"nturgb+d_skeletons/{clip_id}.skeleton", ntu_skeleton([{7: body} for body in joints]))
    write_images(raw / "z/nturgb+d_depth" / ids[0], depth_frames(seed=1), "Depth-{:08d}.png")
    write(raw / "NTU_RGBD_samples_with_missing_skeletons.txt", f"Some prose.\r\nMore.\r\n\r\n{ids[1]}\r\n")
    dataset = build(NtuRgbd, raw, tmp_path, "rgb", "depth", "skeleton", layout="kinect_v2")
    assert described(dataset) == [(ids[0], "clap", 3), (ids[2], "walk_apart", 40)]
    assert dataset.skipped == [{"id": ids[1], "reason": "it is on the official list of missing skeletons"}]
    assert_holds(dataset, ids[0], "rgb")
    assert_holds(dataset, ids[0], "depth")
    assert_holds(dataset, ids[0], "skeleton", expected=joints)
    assert len(build(NtuRgbd, raw, tmp_path, "rgb").clips) == 3


def test_ntu_rgbd_splits(listing):
    # The real set has 158 pairs of a setup and a performer, 112 of them with a training performer.
    training = [1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38]
    others = sorted(set(range(1, 41)) - set(training))
    pairs = [*product(range(1, 7), training)][:112] + [*product(range(1, 4), others)][:46]
    names = [
        f"S{setup:03d}C{camera:03d}P{performer:03d}R{repeat:03d}A{action:03d}.skeleton"
        for (setup, performer), camera, repeat, action in product(pairs, (1, 2, 3), (1, 2), range(1, 61))
    ]
    clips = NtuRgbd.find_clips(listing({"skeletons": names}))
    assert len(clips) == NtuRgbd.CLIP_COUNT
    assert sizes(NtuRgbd, "cross_view", clips) == [(37_920, 0, 18_960)]
    assert {clip.id[4:8] for clip in NtuRgbd.PROTOCOLS["cross_view"](clips)[0].test} == {"C001"}
    assert sizes(NtuRgbd, "cross_view_daily", clips) == [(25_280, 0, 12_640)]
    assert sizes(NtuRgbd, "cross_subject", clips) == [(40_320, 0, 16_560)]


def test_msr_daily(tmp_path):
    raw = tmp_path / "raw"
    write_video(raw / "pack1/a13_s10_e02_rgb.avi", FILM)
    write(raw / "pack1/a13_s10_e02_depth.bin", msr_depth(DEPTH))
    write(raw / "A13_S10_E02_Skeleton.txt", msr_skeleton(JOINTS[:, None]))
    dataset = build(MsrDaily, raw, tmp_path, "rgb", "depth", "skeleton", layout="kinect_v1")
    assert described(dataset) == [("a13_s10_e02", "walk", 10)]
    for modality in dataset.built:
        assert_holds(dataset, "a13_s10_e02", modality)


def test_msr_daily_splits(listing):
    takes = product(range(1, 17), range(1, 11), (1, 2))
    clips = MsrDaily.find_clips(listing({"": ["a{:02d}_s{:02d}_e{:02d}_rgb.avi".format(*t) for t in takes]}))
    assert len(clips) == MsrDaily.CLIP_COUNT
    assert sizes(MsrDaily, "cross_subject", clips) == [(160, 0, 160)]
    assert sizes(MsrDaily, "random_splits", clips) == [(256, 32, 32)] * 5


def test_real_msr_daily(shared, tmp_path):
    dataset = build(MsrDaily, shared / "msr_daily", tmp_path, "skeleton", layout="kinect_v1")
    assert described(dataset) == [("a01_s01_e01", "drink", 1), ("a08_s02_e02", "cheer_up", 2)]
    rows = (shared / "msr_daily/a01_s01_e01_skeleton.txt").read_text().splitlines()
    first = np.loadtxt(rows[2:42:2])[:, :3]
    np.testing.assert_allclose(stored(dataset, "skeleton", "a01_s01_e01")[0], first, atol=1e-6)


def test_g3d(tmp_path):
    raw, numbers = tmp_path / "raw", [8, 60, 99, 120, 135, 160, 230, 300]
    colour, depth, joints = film(8), depth_frames(8), joint_frames(8)
    for recording in (
        raw / "Fighting/KinectOutput214",
        raw / "Misc/kinectoutput42",
        raw / "Golf/KinectOutput25",
    ):
        write_images(recording / "Colour", colour, "Colour {}.png", numbers)
        write_images(recording / "Depth", depth * 8 + 1, "Depth {}.png", numbers)
        for number, body in zip(numbers, joints, strict=True):
            write(recording / f"Skeleton/Skeleton {number}.xml", g3d_skeleton(body))
    points = action_points(("PunchRight", 99), ("SteerLeft", 160), ("SteerCentre", 200))
    write(raw / "points/ActionPoints214.xml", points)
    write(raw / "points/ActionPoints42.xml", points[:50])
    dataset = build(G3d, raw, tmp_path, "rgb", "depth", "skeleton", layout="kinect_v1")
    assert described(dataset) == [
        ("seq214_1_punch_right", "punch_right", 10),
        ("seq214_2_steer", "steer", 10),
    ]
    assert [skip["id"] for skip in dataset.skipped] == ["seq42"]
    assert "ActionPoints42.xml cannot be read" in dataset.skipped[0]["reason"]
    for clip, part in zip(dataset.clips, (slice(1, 4), slice(4, 7)), strict=True):
        for modality, frames in {"rgb": colour, "depth": depth, "skeleton": joints}.items():
            assert_holds(dataset, clip.id, modality, expected=frames[part])


def test_g3d_splits(tmp_path):
    scenarios = [
        "PunchRight PunchLeft KickRight KickLeft Defend", "GolfSwing",
        "TennisSwingForehand TennisSwingBackhand TennisServe", "ThrowBowlingBall",
        "AimAndFireGun Walk Walk Run Run Jump Climb Climb Crouch", "SteerCentre SteerRight SteerLeft",
        "Wave Wave Flap Clap",
    ]  # fmt: skip
    for index, number in enumerate([*range(22, 211), *range(214, 235)]):
        if number != 33:
            (tmp_path / f"KinectOutput{number}/Skeleton").mkdir(parents=True)
            points = [(name, 50 * at) for at, name in enumerate(scenarios[index // 3 % 7].split(), 1)]
            write(tmp_path / f"ActionPoints{number}.xml", action_points(*points))
    clips = G3d.find_clips(str(tmp_path))
    assert len(clips) == G3d.CLIP_COUNT
    assert Counter(clip.subject for clip in clips) == {1: 59} | dict.fromkeys(range(2, 11), 60)
    assert sizes(G3d, "cross_subject", clips) == [(299, 0, 300)]


def test_real_g3d_frame(shared, tmp_path):
    (tmp_path / "KinectOutput22").mkdir()
    (tmp_path / "KinectOutput22/Skeleton").symlink_to(shared / "g3d")
    write(tmp_path / "ActionPoints22.xml", action_points(("Defend", 113)))
    dataset = build(G3d, tmp_path, tmp_path / "built", "skeleton", layout="kinect_v1")
    hip = stored(dataset, "skeleton", "seq22_1_defend")[0, 0]
    np.testing.assert_allclose(hip, [-0.0172204543, -0.05478927, 2.81899643], atol=1e-6)


def test_hudaact(tmp_path):
    raw = tmp_path / "raw/RGBD-HuDaAct A Color-Depth Video Database"
    write_video(raw / "USER10/S15_C13_U10_B1_rgb.mp4", FILM)
    write_video(raw / "USER10/S15_C13_U10_B1_depth.mkv", DEPTH, "ffv1", "gray16le")
    write_images(raw / "USER3/s2_c1_u3_bg/color", FILM)
    write_images(raw / "USER3/s2_c1_u3_bg/depth", DEPTH)
    write_video(raw / "rgb/USER4/S3_C2_U4_K2.avi", FILM)
    write_images(raw / "Depth/USER4/S3_C2_U4_K2", DEPTH)
    write_video(raw / "USER4/S3_C2_U4_BX1.avi", FILM)
    dataset = build(Hudaact, raw.parent, tmp_path / "built", "rgb", "depth")
    assert described(dataset) == [
        ("S15_C13_U10_B1", "go_to_bed", 10),
        ("S2_C1_U3_BG", "background", 3),
        ("S3_C2_U4_K2", "drink_water", 4),
    ]
    assert dataset.incomplete == 0
    for clip, modality in product(dataset.clips, dataset.built):
        assert_holds(dataset, clip.id, modality)
    assert sizes(Hudaact, "cross_subject", dataset.clips) == [(1, 0, 2)]
    assert sizes(Hudaact, "leave_one_subject_out", dataset.clips) == [(2, 0, 1)] * 3


def test_shrec17(tmp_path):
    joints = joint_frames(4, 22)
    rows = "".join(" ".join(map(str, frame.flat)) + "\r\n" for frame in joints)
    for take in ("gesture_8/finger_2/subject_20/essai_1", "gesture_14/finger_1/subject_3/essai_10"):
        write(tmp_path / "HandGestureDataset_SHREC2017" / take / "skeletons_world.txt", rows)
    write(tmp_path / "train_gestures.txt", "8 2 20 1 8 16 4\n1 1 2 1 1 1 77\n")
    with pytest.raises(UserError, match=r"essai_10.* neither"):
        Shrec17.find_clips(str(tmp_path))
    write(tmp_path / "test_gestures.txt", "14 1 3 10 14 27 4\n")
    clips = Shrec17.find_clips(str(tmp_path))
    np.testing.assert_allclose(clips[0].inputs["skeleton"].read(), joints, atol=1e-6)
    for protocol, labels in {
        "14_gestures": ["swipe_left", "shake"],
        "28_gestures": ["swipe_left_whole_hand", "shake_one_finger"],
    }.items():
        (fold,) = Shrec17.PROTOCOLS[protocol](clips)
        assert [(clip.label, clip.subject) for clip in (*fold.train, *fold.test)] == [
            (labels[0], 20),
            (labels[1], 3),
        ]
        assert set(labels) <= set(Shrec17.CLASSES)


def test_a_stream_without_its_files_is_refused(tmp_path):
    write(tmp_path / "a01_s01_e01_skeleton.txt")
    with pytest.raises(UserError, match=r"needs video files, but .* has only skeleton"):
        build(MsrDaily, tmp_path, Path("unused"), "rgb")
