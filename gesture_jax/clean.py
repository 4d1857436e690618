"""Shows the space that built datasets take, and frees that of old ones.

A build is old once a later one has replaced it, as happens when files are added, moved or changed.
Recordings, work directories and models are never touched, and a deleted build can be made again.
"""

import time
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from gesture_jax import cli
from gesture_jax.errors import UserError
from gesture_jax.runtime import paths


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser("clean", __doc__)
    parser.add_argument("--data-dir", help="the folder given as data.dir; by default the one in the cache")
    parser.add_argument("--days", type=float, help="also count builds unused for this many days as old")
    parser.add_argument("--delete", action="store_true", help="delete the old builds")
    args = parser.parse_args(argv)
    folder = Path(args.data_dir).expanduser() if args.data_dir else paths.cache_dir() / "data"
    if args.data_dir and not folder.is_dir():
        raise UserError(f"{args.data_dir} is not a folder on this machine. Check --data-dir.")

    from tqdm import tqdm

    from gesture_jax.data.builds import list_builds

    builds, freed = list_builds(folder), 0
    for build in builds:
        unused = args.days is not None and time.time() - build.used > args.days * 24 * 3600
        state = "old" if build.replaced or unused else "kept"
        if state == "old" and args.delete:
            state = "deleted" if build.delete() else "in use"
        freed += build.size * (state in ("old", "deleted"))
        size, name = tqdm.format_sizeof(build.size, "B"), build.folder.relative_to(folder)
        print(f"{state:8}{size:>8}{build.clips:8} clips   used {date.fromtimestamp(build.used)}   {name}")
    total, old = (tqdm.format_sizeof(size, "B") for size in (sum(build.size for build in builds), freed))
    outcome = f"Freed {old}." if args.delete else f"--delete would free {old}."
    print(f"{len(builds)} builds in {folder}, of {total} in all. {outcome}")


if __name__ == "__main__":
    cli.run(main)
