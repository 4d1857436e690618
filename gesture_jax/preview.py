"""Shows a video's modalities side by side, with the skeleton drawn on the target person.

examples:
  gesture-jax preview wave.mp4 --out sheet.png
  gesture-jax preview wave.mp4 --out sheet.mp4 --depth wave_depth.mat
"""

from collections.abc import Sequence
from pathlib import Path

from gesture_jax import cli
from gesture_jax.errors import UserError


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser("preview", __doc__)
    parser.add_argument("clip", type=Path, metavar="CLIP", help="a video, or a folder of frames")
    parser.add_argument("--out", required=True, type=Path, help="a .png of eight moments, or an .mp4 of all")
    parser.add_argument("--depth", type=Path, metavar="FILE", help="the clip's depth frames")
    parser.add_argument("--person-weights", default="", metavar="DIR", help="a folder with BlazePose's files")
    parser.add_argument(
        "--extractor", default="", metavar="DIR", help="a trained extractor, instead of BlazePose"
    )
    args = parser.parse_args(argv)
    if args.out.suffix.lower() not in (".png", ".mp4"):
        parser.error("--out must end in .png or .mp4")
    if args.out.resolve() in [path.resolve() for path in (args.clip, args.depth) if path]:
        raise UserError(f"--out {args.out} is an input. Choose another name.")

    from gesture_jax.report import sheet

    panels = sheet.draw_panels(args.clip, args.depth, args.person_weights, args.extractor)
    (sheet.write_picture if args.out.suffix.lower() == ".png" else sheet.write_film)(args.out, panels)
    print(args.out)


if __name__ == "__main__":
    cli.run(main)
