"""Writes a trained model's networks as StableHLO and ONNX, with class names and preprocessing beside them.

example:
  gesture-jax export --model runs/mine --out exported

A network that the ONNX converter cannot take is named with the cause, and the exit status is 1.
"""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from gesture_jax import cli
from gesture_jax.errors import UserError

log = logging.getLogger("gesture_jax.export")

FORMATS = ("stablehlo", "onnx")


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("export", __doc__)
    parser.add_argument("--model", required=True, metavar="DIR", help="a work directory, or its model/")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--format", choices=FORMATS, help="by default both, if the ONNX converter is installed"
    )
    cli.add_plugin_option(parser)
    args = parser.parse_args(argv)

    os.environ["JAX_PLATFORMS"] = "cpu"  # an accelerator rounds too much to check the converted networks
    from gesture_jax.inference.exporting import onnx
    from gesture_jax.inference.exporting.folder import DESCRIPTION, export_model
    from gesture_jax.inference.saved_model import load_model

    cli.run_plugins(args.plugin)
    model, formats = load_model(args.model), [args.format] if args.format else [*FORMATS]
    if "onnx" in formats and not onnx.is_installed():
        if args.format:
            raise UserError(f"ONNX needs the converter: {onnx.INSTALL}")
        log.warning("Writing StableHLO only. For ONNX: %s", onnx.INSTALL)
        formats.remove("onnx")
    failures = export_model(model, args.out, formats)
    for failure in failures:
        log.error("error: %s", failure)
    print(args.out / DESCRIPTION)
    return int(bool(failures))


if __name__ == "__main__":
    cli.run(main)
