"""Finds the networks for bodies and hands, fetching them once from Google's `mediapipe` wheel."""

import hashlib
import logging
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from gesture_jax.errors import UserError
from gesture_jax.runtime import paths

DETECTOR = "pose_detection.tflite"
LANDMARKER = "pose_landmark_full.tflite"
PALM_DETECTOR = "palm_detection_full.tflite"
HAND_CROPPER = "hand_recrop.tflite"
HAND_LANDMARKER = "hand_landmark_full.tflite"
POSE = (DETECTOR, LANDMARKER)
HANDS = (PALM_DETECTOR, HAND_CROPPER, HAND_LANDMARKER)
SHA256 = {
    DETECTOR: "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
    LANDMARKER: "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
    PALM_DETECTOR: "1b14e9422c6ad006cde6581a46c8b90dd573c07ab7f3934b5589e7cea3f89a54",
    HAND_CROPPER: "67d996ce96f9d36fe17d2693022c6da93168026ab2f028f9e2365398d8ac7d5d",
    HAND_LANDMARKER: "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
}
# pip knows the user's index, proxy and certificates. The wheel is only unzipped, so one build suits everyone.
DOWNLOAD = (
    "pip download mediapipe==0.10.21 --no-deps --only-binary=:all: "
    "--platform manylinux_2_28_x86_64 --python-version 3.11"
)


def fetch_weights(folder: str = "", names: Sequence[str] = POSE) -> Path:
    """The folder with the named networks, verified: `folder` if given, else the cache, filled if need be."""
    path = Path(folder).expanduser() if folder else paths.cache_dir() / "blazepose"
    if not folder and _faults(path, names):
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / ".lock"):
            if _faults(path, names):  # another process may have filled it meanwhile
                _download(path, names)
    if faults := _faults(path, names):
        raise UserError(f"MediaPipe's weights cannot be used: {' and '.join(faults)}. {_advice(path, names)}")
    return path


def _faults(folder: Path, names: Sequence[str]) -> list[str]:
    faults = []
    for name in names:
        if not (folder / name).is_file():
            faults.append(f"{name} is missing")
        elif hashlib.sha256((folder / name).read_bytes()).hexdigest() != SHA256[name]:
            faults.append(f"{name} has the wrong SHA-256")
    return faults


def _download(folder: Path, names: Sequence[str]) -> None:
    logging.info("Fetching MediaPipe's weights (a 36 MB download, once) into %s", folder)
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--dest", scratch, "--retries", "1", "--no-input", "--disable-pip-version-check"]
        pip = subprocess.run(
            [sys.executable, "-m", *DOWNLOAD.split(), *options], capture_output=True, text=True
        )
        if pip.returncode:
            cause = pip.stderr.strip().rpartition("\n")[2]
            advice = _advice(folder, names)
            raise UserError(f"MediaPipe's weights could not be downloaded ({cause}). {advice}")
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            for member in wheel.namelist():
                if (name := Path(member).name) in SHA256:
                    with paths.atomic(folder / name) as partial:
                        partial.write_bytes(wheel.read(member))


def _advice(folder: Path, names: Sequence[str]) -> str:
    return (
        f"On a machine that is online, run `{DOWNLOAD}`, unzip the wheel, and copy "
        f"{', '.join(names[:-1])} and {names[-1]} from the folders under mediapipe/modules into {folder}."
    )
