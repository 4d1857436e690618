"""The files that choose the Python and the libraries agree, and the Makefile follows them."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from ruff import find_ruff_bin

ROOT = Path(__file__).parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def lines(name):
    return re.sub(r"#.*", "", (ROOT / name).read_text()).split()


def test_the_package_asks_for_the_python_that_the_version_file_names():
    assert SpecifierSet(PYPROJECT["project"]["requires-python"]) == f"=={VERSION}.*"


def test_every_requirement_has_a_pin_in_its_range():
    pins = dict(re.fullmatch(r"([\w-]+)==([\w.]+)", line).groups() for line in lines("constraints.txt"))
    extras = PYPROJECT["project"]["optional-dependencies"].values()
    for wanted in map(Requirement, sum(extras, lines("requirements.txt"))):
        assert wanted.name == "pip" or pins[canonicalize_name(wanted.name)] in wanted.specifier


STEP_FILES = """
import sys, benchmarks.steps, gesture_jax.models.cpu.self_check
ours = [each for name, each in sys.modules.items() if name.startswith(("gesture_jax", "benchmarks"))]
print(*(each.__file__ for each in ours), sep="\\n")
"""
NEEDS_3_14 = """
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jax import Array


class Node:
    def plus(self, x: Array) -> Node:
        return t"{x}"
"""


def test_the_linter_holds_all_that_the_step_imports_to_python_3_12():
    files = subprocess.check_output([sys.executable, "-c", STEP_FILES], cwd=ROOT, text=True).splitlines()
    assert str(ROOT / "gesture_jax/training/step.py") in files
    for file in files:
        command = [find_ruff_bin(), "check", "--output-format=json", "--stdin-filename", file]
        found = subprocess.run(command, cwd=ROOT, input=NEEDS_3_14, text=True, capture_output=True).stdout
        assert {fault["code"] for fault in json.loads(found)} >= {"invalid-syntax", "F821", "TC004"}, file


@pytest.mark.parametrize(
    ("programs", "expected"),
    [
        ({"python3": 1, f"python{VERSION}": 0}, f"python{VERSION} -m venv --clear .venv"),
        ({"python3": 0}, "python3 -m venv --clear .venv"),
        ({"python3": 1, "uv": 0}, f"/uv venv --clear --seed --python {VERSION} .venv"),
        ({"python3": 1}, f'/build/uv" uv\nbuild/uv/bin/uv venv --clear --seed --python {VERSION} .venv'),
    ],
)
def test_make_takes_the_right_python_if_it_is_there_and_else_asks_uv(tmp_path, programs, expected):
    for name, status in programs.items():  # each answers the question about its version with this status
        (tmp_path / name).write_text(f"#!/bin/sh\nexit {status}")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "cat").symlink_to(shutil.which("cat"))
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    command = [shutil.which("make"), "--dry-run", "venv"]
    assert expected in subprocess.check_output(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, text=True)
