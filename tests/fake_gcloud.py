"""Stands in for `gcloud compute tpus`. A TPU is the folder $CLOUD/NAME, with a home for each of two workers.

It takes only the flags in gcloud's reference, and really runs the commands that it is given.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["CLOUD"])
FLAGS = {  # those that end in = take a value
    "queued-resources create": "node-id= accelerator-type= runtime-version= spot",
    "queued-resources delete": "force",
    "queued-resources list": "",
    "tpu-vm delete": "",
    "tpu-vm list": "",
    "tpu-vm scp": "worker=",
    "tpu-vm ssh": "worker= command= ssh-flag= output-directory=",
}
FAKE_UV = '#!/bin/bash\n[[ $1 != venv ]] || { mkdir -p .venv/bin; cp "$CLOUD/python" .venv/bin; }\n'


def parse(command):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("names", nargs="*")
    for flag in [*FLAGS[command].split(), "zone=", "project=", "format=", "quiet"]:
        action = "store" if flag.endswith("=") else "store_true"
        parser.add_argument(f"--{flag.rstrip('=')}", action=action, required=flag == "zone=")
    return parser.parse_args(sys.argv[5:])


def homes(args, name):
    if (CLOUD / name / "state").read_text() != "ACTIVE":
        sys.exit(f"{name} is not ready")
    return sorted((CLOUD / name).glob("worker*"))[: None if args.worker == "all" else 1]


def ssh(args):
    def start(number, home):
        log = Path(args.output_directory, f"{number}.log").open("w") if args.output_directory else None  # noqa: SIM115
        environment = {"HOME": str(home), "PATH": os.environ["PATH"], "CLOUD": str(CLOUD)}
        return subprocess.Popen(["bash", "-c", args.command], cwd=home, env=environment, stdout=log)

    # The real one sends a command again if its connection drops.
    for _ in range(2 if (CLOUD / "flaky").exists() else 1):
        workers = [start(*pair) for pair in enumerate(homes(args, args.names[0]))]
        codes = [worker.wait() for worker in workers]
    sys.exit(next(filter(None, codes), 0))


def listing(command):
    for state in CLOUD.glob("*/state"):
        now = state.read_text()
        if command == "tpu-vm list":
            if now == "ACTIVE":
                print(f"{state.parent.name}\tREADY")
        else:
            print(f"{state.parent.name}\t{now}")
            state.write_text({"WAITING_FOR_RESOURCES": "ACTIVE", "SUSPENDING": "SUSPENDED"}.get(now, now))


def main():
    assert sys.argv[1:3] == ["compute", "tpus"]
    command = " ".join(sys.argv[3:5])
    args = parse(command)
    with (CLOUD / "calls").open("a") as calls:
        print(repr(sys.argv[1:]), file=calls)
    if command.endswith("list"):
        listing(command)
    elif command.endswith("create"):
        assert args.node_id and args.accelerator_type and args.runtime_version
        for number in range(2):
            uv = CLOUD / args.names[0] / f"worker{number}/.uv/bin/uv"
            uv.parent.mkdir(parents=True)
            uv.write_text(FAKE_UV)
            uv.chmod(0o755)
        (CLOUD / args.names[0] / "state").write_text("WAITING_FOR_RESOURCES")
    elif command.endswith("delete"):
        shutil.rmtree(CLOUD / args.names[0])
    elif command.endswith("scp"):
        name, _, target = args.names[1].partition(":")
        for home in homes(args, name):
            shutil.copy(args.names[0], home / target)
    else:
        ssh(args)


main()
