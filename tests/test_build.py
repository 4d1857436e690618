"""Builds resume, notice changes, survive company, and give the same records however they are run."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from recordings import (
    InProcess,
    assert_same_film,
    build,
    film,
    joint_frames,
    msr_skeleton,
    stored,
    write,
    write_images,
)

from data_builders.msr_daily import MsrDaily
from data_builders.my_videos import MyVideos
from gesture_jax import clean
from gesture_jax.data.dataset import list_clips
from gesture_jax.data.runners import Beam
from gesture_jax.errors import UserError
from gesture_jax.modalities.producer import Source

ROOT = Path(__file__).parents[1]
IDS = [f"a{a:02d}_s{s:02d}_e{e:02d}" for a in range(1, 11) for s in range(1, 11) for e in (1, 2)]
SCRIPT = """
import sys
from pathlib import Path

if __name__ == "__main__":
    from data_builders.msr_daily import MsrDaily
    from gesture_jax.data.runners import run_locally
    from recordings import build

    def runner(producer, jobs):
        print("making", sum(len(job.fresh) for job in jobs))
        run_locally(producer, jobs)

    dataset = build(MsrDaily, sys.argv[1], Path(sys.argv[2]), "skeleton", layout="kinect_v1", runner=runner)
    print("read", len(dataset.records("skeleton")["a10_s10_e02"]))
"""


def record(raw, clip_id, seed):
    return write(raw / f"{clip_id}_skeleton.txt", msr_skeleton(joint_frames(2, seed=seed)[:, None]))


@pytest.fixture
def raw(tmp_path):
    for seed, clip_id in enumerate(IDS):
        record(tmp_path / "raw", clip_id, seed)
    return tmp_path / "raw"


def build_from(raw, folder="built", **options):
    return build(MsrDaily, raw, raw.parent / folder, "skeleton", layout="kinect_v1", **options)


def remade(raw):
    runner = InProcess()
    return build_from(raw, runner=runner), runner.made


def assert_whole(dataset, skip=()):
    records = dataset.records("skeleton")
    for seed, clip_id in enumerate(IDS):
        if clip_id not in skip:
            np.testing.assert_allclose(records[clip_id][np.arange(2)], joint_frames(2, seed=seed), atol=1e-5)


def start(raw):
    script = raw.parent / "script.py"
    if not script.exists():
        write(script, SCRIPT)
        write(raw.parent / "tensorflow.py", "print('imported TensorFlow')")  # as if it were installed
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    command = [sys.executable, script, raw, raw.parent / "built"]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    )


def test_only_changed_and_added_files_are_made_again(raw):
    first, made = remade(raw)
    assert made == IDS
    assert remade(raw)[1] == []
    record(raw, IDS[50], seed=999)
    record(raw, "a16_s01_e01", seed=998)
    (raw / f"{IDS[0]}_skeleton.txt").unlink()
    dataset, made = remade(raw)
    assert made == [IDS[50], "a16_s01_e01"]
    assert dataset.digest != first.digest and dataset.clips[0].id == IDS[1]
    np.testing.assert_allclose(stored(dataset, "skeleton", IDS[50]), joint_frames(2, seed=999), atol=1e-5)
    assert_whole(dataset, skip=(IDS[0], IDS[50]))
    assert_whole(first)


def test_touched_files_are_not_made_again(raw):
    digest = build_from(raw).digest
    os.utime(raw / f"{IDS[3]}_skeleton.txt", (1, 1))
    dataset, made = remade(raw)
    assert (made, dataset.digest) == ([], digest)


def test_other_settings_share_nothing(raw):
    build_from(raw)
    with pytest.raises(UserError, match=r"200 of the 200 .* 20 joints in 3D, not 17 .*kinect_v1"):
        build(MsrDaily, raw, raw.parent / "built", "skeleton", layout="h36m")


def test_a_changed_frame_in_a_folder_is_noticed(tmp_path):
    for seed, label in enumerate("ab"):
        write_images(tmp_path / "raw" / label / "1", film(3, seed=seed))
    build(MyVideos, tmp_path / "raw", tmp_path, "rgb")
    write_images(tmp_path / "raw/b/1", film(1, seed=5))
    runner = InProcess()
    build(MyVideos, tmp_path / "raw", tmp_path, "rgb", runner=runner)
    assert runner.made == ["b/1"]


def test_a_failed_read_is_tried_again_and_a_broken_file_is_not(raw, monkeypatch):
    write(raw / f"{IDS[1]}_skeleton.txt", "2 20\n40\n")
    read_text = Path.read_text

    def flaky(path, *args):
        if path.name.startswith(IDS[2]):
            raise OSError(5, "Input/output error")
        return read_text(path, *args)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_text", flaky)
        reasons = [skip["reason"].rpartition(": ")[2] for skip in build_from(raw).skipped]
    assert reasons == ["it is truncated", "Input/output error"]
    dataset, made = remade(raw)
    assert made == [IDS[2]] and [skip["id"] for skip in dataset.skipped] == [IDS[1]]
    assert_whole(dataset, skip=[IDS[1]])


def test_lost_and_damaged_shards(raw):
    folder = Path(build_from(raw).built["skeleton"].data_dir)
    shard = min(folder.glob("*.array_record*"))
    shard.unlink()
    assert remade(raw)[1] == IDS[:16]
    write(shard, shard.read_bytes()[:999])
    assert remade(raw)[1] == IDS[:16]
    index = folder / "shard-00001.json"
    for text in ("", "[]", "{}", index.read_text().replace('"digest": "', '"digest": "0')):
        write(index, text)
        assert remade(raw)[1] == IDS[16:32]
    described = {path: path.read_bytes() for path in folder.rglob("*.json") if "shard" not in path.name}
    for path in described:
        write(path)
    assert remade(raw)[1] == [] and described == {path: path.read_bytes() for path in described}
    content = bytearray(shard.read_bytes())
    content[content.index(IDS[2].encode())] ^= 1
    write(shard, content)
    with pytest.raises(UserError, match=f"damaged.*Delete {folder}"):
        assert_whole(build_from(raw))


def as_first_released(folder):
    for index in folder.glob("built/**/shard-*.json"):
        old = json.loads(index.read_bytes())
        clips = [{key: clip[key] for key in ("key", "digest", "skipped", "retry")} for clip in old["clips"]]
        write(index, json.dumps({"files": old["files"], "clips": clips}))


@pytest.mark.parametrize("added", [[], ["a16_s01_e01"]])
def test_only_files_that_the_first_release_misread_are_made_again(raw, monkeypatch, added):
    build_from(raw)
    as_first_released(raw.parent)
    monkeypatch.setattr("gesture_jax.data.shards.misread_by_first_release", lambda _, p: IDS[20] in p.name)
    for clip_id in added:
        record(raw, clip_id, seed=998)
    assert remade(raw)[1] == [IDS[20], *added]
    assert remade(raw)[1] == []


def test_a_table_in_place_of_folders_makes_nothing_again_and_paths_give_subjects(tmp_path):
    names = ["wave/ann_1", "wave/bo_1", "clap/ann_2"]
    for seed, name in enumerate(names):
        write_images(tmp_path / "raw" / name, film(3, seed=seed))
    build(MyVideos, tmp_path / "raw", tmp_path, "rgb")
    (tmp_path / "raw").rename(tmp_path / "moved")
    table = write(tmp_path / "a.csv", "path,label\n" + "\n".join(f"moved/{n},{n[:4]}" for n in names))
    listing = list_clips(MyVideos, str(table), subject=r"([a-z]+)_\d")
    dataset = build(MyVideos, table, tmp_path, "rgb", runner=(runner := InProcess()), listing=listing)
    assert not runner.made and [clip.subject for clip in dataset.clips] == ["ann", "bo", "ann"]
    assert_same_film(stored(dataset, "rgb", "moved/clap/ann_2"), film(3, seed=2))


def test_moved_files_are_not_made_again_and_unchanged_ones_are_not_read(raw, monkeypatch):
    first = build_from(raw)
    as_first_released(raw.parent)
    assert remade(raw)[1] == []
    moved = shutil.copytree(raw, raw.parent / "moved")
    dataset, made = remade(moved)
    assert (made, dataset.digest) == ([], first.digest)
    assert_whole(dataset)

    read, checksum = [], Source.checksum
    monkeypatch.setattr(Source, "checksum", lambda source: read.append(source.path) or checksum(source))
    added = record(moved, "a16_s01_e01", seed=998)
    assert remade(moved)[1] == ["a16_s01_e01"] and remade(moved)[1] == []
    assert read == [added]


def test_clean_frees_replaced_builds_alone(raw, capsys):
    def run(*flags):
        clean.main(["--data-dir", str(raw.parent / "built"), *flags])
        return [line.split()[0] for line in capsys.readouterr().out.splitlines()[:-1]]

    old = Path(build_from(raw).built["skeleton"].data_dir)
    other = record(raw.parent / "other", IDS[0], seed=999).parent
    build_from(other)
    record(raw, "a16_s01_e01", seed=998)
    build_from(raw)
    mine = write(raw.parent / "built/notes/of/mine/shard-1.json", "mine")
    assert run() == ["kept", "kept", "old"] and old.exists()
    assert run("--delete") == ["kept", "kept", "deleted"] and not old.parent.exists()
    assert remade(raw)[1] == remade(other)[1] == []
    assert run("--days", "1") == ["kept"] * 2 and run("--days", "0", "--delete") == ["deleted"] * 2
    assert mine.exists()


def test_more_shards_than_the_shell_allows_open_files(raw):
    dataset, limits = build_from(raw), resource.getrlimit(resource.RLIMIT_NOFILE)
    records = dataset.records("skeleton")
    os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + 1, limits[1]))
        with pytest.raises(OSError, match="Too many open files"):  # and no advice to delete the build
            records[IDS[0]]
        assert_whole(dataset)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_tfds_reads_a_build(raw):
    folder = build_from(raw).built["skeleton"].data_dir
    source = tfds.builder_from_directory(folder).as_data_source("skeleton")
    assert (len(source), source[170]["id"], len(source[170]["frames"])) == (200, IDS[170].encode(), 2)


def test_the_manuals_plain_tfds_gives_labels_subjects_and_frames(tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/builds.md").read_text(), re.DOTALL)[1]
    assert len(code.splitlines()) <= 10 and "gesture_jax" not in code
    for seed in range(2):
        write_images(tmp_path / str(seed), film(3, seed=seed))
        np.save(tmp_path / f"{seed}.npy", joint_frames(3, 17, seed))
    runner = InProcess()
    for label in ("wave", "hello"):
        table = f"path,skeleton,label,subject\n0,0.npy,clap,ann\n1,1.npy,{label},bo"
        source = write(tmp_path / "clips.csv", table)
        dataset = build(MyVideos, source, tmp_path / "built", "rgb", "skeleton", runner=runner)
        for modality, expected, noise in (
            ("rgb", film(3, seed=1), 5),
            ("skeleton", joint_frames(3, 17, 1), 1e-5),
        ):
            names = {"folder": f"{dataset.built[modality].data_dir}/{modality}"}
            exec(code.replace('"pose"', repr(modality)), names)
            assert (names["clip"]["label"], names["clip"]["subject"]) == (label, "bo")
            assert_same_film(names["frames"], expected, noise)
    assert runner.made == ["0", "1"] * 2


def test_a_killed_build_keeps_its_finished_shards(raw):
    stuck = raw / f"{IDS[100]}_skeleton.txt"
    stuck.unlink()
    os.mkfifo(stuck)  # reading it never ends
    with start(raw) as process:
        try:
            deadline = time.monotonic() + 120
            while len(list(raw.parent.glob("built/**/shard-*.json"))) < 6:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert not list(raw.parent.glob("built/**/dataset_info.json"))
    stuck.unlink()
    record(raw, IDS[100], 100)
    dataset, made = remade(raw)
    assert made == IDS[96:]
    assert_whole(dataset)


def test_an_interrupted_build_leaves_finished_shards_untouched(raw):
    def interrupted(producer, jobs):
        InProcess()(producer, jobs[:3])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_from(raw, runner=interrupted)
    before = {path: path.stat().st_mtime_ns for path in raw.parent.glob("built/**/*.array_record*")}
    assert remade(raw)[1] == IDS[48:]
    assert len(before) == 3 and before == {path: path.stat().st_mtime_ns for path in before}


def test_two_builds_at_once_do_the_work_once_and_without_tensorflow(raw):
    outputs = [process.communicate(timeout=180)[0] for process in [start(raw), start(raw)]]
    assert sorted(outputs) == ["making 200\nread 2\n", "read 2\n"]
    dataset, made = remade(raw)
    assert not made
    assert_whole(dataset)


def test_beam_gives_the_same_records(raw, monkeypatch):
    pytest.importorskip("apache_beam")
    monkeypatch.chdir(ROOT)
    write(raw / f"{IDS[7]}_skeleton.txt")
    beam = Beam("FnApiRunner", "--direct_running_mode=multi_processing --direct_num_workers=2")
    plain, spread = build_from(raw), build_from(raw, "by_beam", runner=beam)
    assert (spread.digest, spread.skipped) == (plain.digest, plain.skipped)
    assert_whole(spread, skip=[IDS[7]])
    infos = [Path(d.built["skeleton"].data_dir, "dataset_info.json").read_bytes() for d in (plain, spread)]
    assert infos[0] == infos[1]
    assert json.loads(infos[1])["splits"][0]["shardLengths"] == ["16"] * 12 + ["8"]


def test_beam_is_an_extra(raw, monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam", None)
    with pytest.raises(UserError, match=r"gesture-jax\[beam\]"):
        build_from(raw, runner=Beam("FnApiRunner"))
