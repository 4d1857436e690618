"""`gesture-jax COMMAND` is `python -m gesture_jax.COMMAND`."""

import argparse
import importlib
import sys

from gesture_jax import cli

COMMANDS = ("main", "build", "sweep", "predict", "preview", "export", "bench", "clean")


def main() -> None:
    modules = {name: importlib.import_module(f"gesture_jax.{name}") for name in COMMANDS}
    summaries = [f"  {name:9}{str(module.__doc__).splitlines()[0]}" for name, module in modules.items()]
    parser = argparse.ArgumentParser(
        prog="gesture-jax",
        usage="gesture-jax COMMAND [ARGS ...]",
        description="Multi-modal gesture recognition.\n\ncommands:\n" + "\n".join(summaries),
        epilog="`gesture-jax COMMAND --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the above")
    command = parser.parse_args(sys.argv[1:2]).command
    cli.run(lambda: modules[command].main(sys.argv[2:]))


if __name__ == "__main__":
    main()
