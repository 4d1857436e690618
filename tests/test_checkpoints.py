"""Checkpoints and weights: they are saved often, reach the disk whole, and are never used once damaged."""

import os
import resource
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file
from test_hosts import store  # noqa: F401
from test_training import batch, training

from gesture_jax.errors import UserError
from gesture_jax.formats.weights import load_note, load_tree, save_tree
from gesture_jax.runtime import paths
from gesture_jax.training import checkpoints
from gesture_jax.training.checkpoints import CHECKSUMS, Checkpoints
from gesture_jax.training.loop import WEIGHTS
from gesture_jax.training.progress import read_history
from gesture_jax.training.sharding import fetch

TESTS = Path(__file__).parent


def save(folder):
    with closing(Checkpoints(folder)) as saved:
        saved.save(7, fetch(training().init()))


def latest(folder):
    with closing(Checkpoints(folder)) as saved:
        return saved.latest_step


def changed(content, start):
    return content[:start] + bytes(byte ^ 1 for byte in content[start : start + 4]) + content[start + 4 :]


def test_no_changed_empty_or_missing_file_of_a_checkpoint_is_used(tmp_path):
    save(sound := tmp_path / "sound")
    assert latest(sound) == 7
    files = [path for path in sound.rglob("*") if path.is_file()]
    assert len(files) > 5
    for path in files:
        content = path.read_bytes()
        for damaged in (changed(content, len(content) // 2), b"", None):
            if damaged == content or (damaged is None and path.name == CHECKSUMS):
                continue
            target = shutil.copytree(sound, tmp_path / "copy") / path.relative_to(sound)
            target.unlink() if damaged is None else target.write_bytes(damaged)
            assert latest(tmp_path / "copy") == 0, path


def test_training_starts_again_from_a_damaged_checkpoint(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(checkpoints.log, "handlers", [caplog.handler])
    save(tmp_path / "damaged/checkpoints")
    largest = max(tmp_path.glob("damaged/checkpoints/7/**/d/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(changed(largest.read_bytes(), 20))
    again, whole = (training(steps=10).run(tmp_path / name, "test") for name in ("damaged", "whole"))
    jax.tree.map(np.testing.assert_array_equal, again, whole)
    assert "checkpoints is damaged" in caplog.text


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_checkpoint_in_a_bucket_is_not_used(kept):
    save(folder := paths.local("bucket://store/checkpoints"))
    assert latest(folder) == 7
    archive = folder.with_suffix(".tar")
    os.truncate(archive, int(kept * archive.stat().st_size))
    assert latest(folder) == 0


def test_an_unreadable_checkpoint_without_checksums_is_named_and_kept(tmp_path):
    save(tmp_path / "checkpoints")
    (tmp_path / "checkpoints/7" / CHECKSUMS).unlink()
    (tmp_path / "checkpoints/7/state/_METADATA").write_text("")
    with pytest.raises(UserError, match=r"^\S+checkpoints cannot be read .* Delete it .*\Z"):
        training().run(tmp_path, "test")
    assert latest(tmp_path / "checkpoints") == 7


def test_no_changed_byte_alters_the_weights_or_their_note_unnoticed(tmp_path):
    tree = {"params": {"kernel": np.arange(6, dtype=np.float32).reshape(2, 3), "scale": np.float32(2)}}
    save_tree(path := tmp_path / WEIGHTS, tree, "a note")
    assert load_note(path) == "a note"
    jax.tree.map(np.testing.assert_array_equal, load_tree(path), tree)
    content = path.read_bytes()
    for start in range(content.index(b"a note"), len(content)):
        path.write_bytes(changed(content, start))
        with pytest.raises(UserError, match="damaged"):
            load_tree(path)
    save_file({"kernel": tree["params"]["kernel"]}, path, {"note": "released"})
    assert load_note(path) == "released" and load_tree(path)["kernel"].sum() == 15


def test_a_units_damaged_weights_are_named_with_the_way_out(tmp_path):
    training(steps=2).weights(tmp_path, "test")
    for damaged in (changed((tmp_path / WEIGHTS).read_bytes(), -8), b""):
        (tmp_path / WEIGHTS).write_bytes(damaged)
        with pytest.raises(
            UserError, match=rf"{WEIGHTS} is missing or damaged .* delete the folder {tmp_path}"
        ):
            training(steps=2).weights(tmp_path, "test")


def test_files_and_checkpoints_are_flushed_before_they_get_their_names(tmp_path, monkeypatch):
    finals, flushed = [tmp_path / "file", tmp_path / "checkpoints/7"], {}

    def fsync(descriptor):
        flushed[os.fstat(descriptor).st_ino] = sum(path.exists() for path in finals)

    monkeypatch.setattr(os, "fsync", fsync)
    paths.write_text(finals[0], "text")
    save(finals[1].parent)
    assert flushed[finals[0].stat().st_ino] == 0
    assert {flushed[path.stat().st_ino] for path in finals[1].rglob("*")} == {1}


def test_a_killed_run_resumes_from_a_save_that_the_clock_asked_for(tmp_path, monkeypatch):
    now = [0]
    monkeypatch.setattr(checkpoints, "time", type("Clock", (), {"monotonic": lambda: now[0]}))

    def slow(size, first):
        for step in range(13):
            now[0] = 8 * min(step + 1, 8)  # a minute has passed in the eighth step
            yield batch(step)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training(batches=slow, steps=500).run(tmp_path, "test")
    assert latest(tmp_path / "checkpoints") == 8
    assert [row["step"] for row in read_history(tmp_path)] == [5]  # the logged steps stay as they are


def command(arguments, cache, largest_file=resource.RLIM_INFINITY):
    limited = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({largest_file},) * 2)\n"
    env = {"XDG_CACHE_HOME": str(cache), "PYTHONPATH": f"{TESTS.parent}{os.pathsep}{TESTS}"}
    env |= {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    script, *rest = arguments
    words = [sys.executable, "-B", "-c", limited + script, *rest]
    return subprocess.run(words, env=os.environ | env, capture_output=True, text=True, timeout=300)


def test_a_checkpoint_that_finds_no_room_ends_main_with_one_line(tmp_path):
    main = "from gesture_jax import cli, main; cli.run(main.main)"
    flags = ["--config", f"{TESTS / 'toy.py'}:streams=skeleton", "--workdir", tmp_path / "run"]
    done = command([main, *flags], tmp_path, largest_file=500_000)
    assert done.returncode == 1 and "Traceback" not in done.stderr and "Warning" not in done.stderr
    assert done.stderr.count("too large") == 1, done.stderr
    assert done.stderr.splitlines()[-1].startswith(f"error: Cannot write {tmp_path}/run/streams/skeleton/")
    assert not list(tmp_path.rglob(".partial*"))


TRAIN = """
import pathlib, sys
from gesture_jax import cli
from test_training import training
cli.run(lambda: training(steps=19).run(pathlib.Path(sys.argv[1]), "test") and None)
"""


def test_tensorboard_events_that_find_no_room_give_one_line(tmp_path):
    done = command([TRAIN, tmp_path], tmp_path, largest_file=100)
    assert done.returncode == 1 and done.stderr.count("too large") == 1 and "Traceback" not in done.stderr


COMPILE = """
import jax
from gesture_jax import cli
cli.keep_compiled_programs()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
cli.run(lambda: print(jax.jit(lambda x: x + 1)(1)))
"""


def test_a_compiled_program_that_was_cut_short_is_made_again_in_silence(tmp_path):
    assert command([COMPILE], tmp_path).stdout == "2\n"
    (entry,) = tmp_path.rglob("jit__lambda*-cache")
    os.truncate(entry, 100)
    done = command([COMPILE], tmp_path)
    assert (done.stdout, done.stderr) == ("2\n", "") and entry.stat().st_size > 100
