"""What the commands share. They import the heavy libraries only after their arguments are parsed."""

import argparse
import ctypes
import os
import platform
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from gesture_jax.cli.running import run as run
from gesture_jax.errors import UserError
from gesture_jax.runtime import imports
from gesture_jax.runtime.paths import cache_dir

_OVERRIDE = "--config."
_CONFIG_HELP = """\
configs, with their protocols (the first is the default):
  my_videos    auto, holdout, cross_validation, leave_one_subject_out
  quickstart   cross_subject
  g3d          cross_subject, random_splits
  hudaact      cross_subject, leave_one_subject_out, random_splits
  isogd        official
  msr_daily    cross_subject, random_splits
  ntu_rgbd     cross_view, cross_subject, cross_view_daily
  shrec17      14_gestures, 28_gestures
  utd_mhad     cross_subject, 8_fold
  extractors   those of its dataset

options after the colon, separated by commas:
  streams=A+B           rgb, flow, depth, saliency, person, parts, pose, skeleton, hands, holistic
  size=full|small|auto  for an accelerator, for a CPU, or by the amount of data
  recipe=paper|best     the papers' networks, or our most accurate
  model=, dataset=      for the config extractors

any setting can be overridden, for example:
  --config.data.source=FOLDER    the raw recordings
  --config.data.dir=FOLDER       where built datasets are kept
  --config.data.protocol=NAME    which clips train and which test
  --config.seed=1
"""


def make_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"gesture-jax {command}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def parse_with_config(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> argparse.Namespace:
    """Adds `--config`, and gathers each `--config.KEY=VALUE` into the dictionary `overrides`."""
    argv = sys.argv[1:] if argv is None else argv
    parser.add_argument("--config", required=True, metavar="FILE[:OPTIONS]", help="a config's path or name")
    add_plugin_option(parser)
    parser.epilog = _CONFIG_HELP
    flags = dict.fromkeys(word.partition("=")[0] for word in argv if word.startswith(_OVERRIDE))
    for flag in flags:
        parser.add_argument(flag, dest=flag, help=argparse.SUPPRESS)
    args = parser.parse_args(argv)
    run_plugins(args.plugin, args.config)
    args.overrides = {flag.removeprefix(_OVERRIDE): getattr(args, flag) for flag in flags}
    return args


def add_plugin_option(parser: argparse.ArgumentParser) -> None:
    text = "a Python file that registers a network or producer of your own; can be repeated"
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE", help=text)


def run_plugins(files: Sequence[str], config: str = "") -> None:
    """They and the config may import the modules beside them, and those in the current folder."""
    imports.search_current_folder_last()
    imports.search_beside(config)
    for file in files:
        if not (file.endswith(".py") and Path(file).is_file()):
            raise UserError(f"--plugin takes the path of a .py file, and there is none at {file}.")
        imports.search_beside(file)
        runpy.run_path(file)


def keep_compiled_programs() -> None:
    """Turns on JAX's persistent compilation cache, unless the user has set one up."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks. Otherwise each CPU step maps its scratch memory anew, page by page."""
    # It takes a single arena, for which the threads of a large machine would queue.
    if platform.libc_ver()[0] == "glibc" and (os.cpu_count() or 1) <= 16:
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
