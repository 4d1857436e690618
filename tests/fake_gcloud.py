"""Stands in for `gcloud compute tpus`. A TPU is the folder $CLOUD/NAME, with a home for each of two workers.

It takes only flags from gcloud's reference, and really runs the commands that it is given. Its ssh and scp
refuse and fail as those in gcloud's source do (`command_lib/compute/tpus/tpu_vm/ssh.py`).
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["CLOUD"])
EVERYWHERE = "zone= project= account= format= quiet"  # those that end in = take a value
CONNECTION = "worker= internal-ip ssh-key-file="
FLAGS = {
    "queued-resources create": "node-id= accelerator-type= runtime-version= spot reserved network= "
    "service-account= internal-ips",
    "queued-resources delete": "force",
    "queued-resources list": "",
    "tpu-vm delete": "",
    "tpu-vm describe": "",
    "tpu-vm list": "",
    "tpu-vm scp": f"{CONNECTION} scp-flag=",
    "tpu-vm ssh": f"{CONNECTION} command= ssh-flag= output-directory=",
}
FAKE_UV = """#!/bin/bash
echo "$@" >>~/uv_calls
[[ $1 != venv ]] || { mkdir -p .venv/bin; cp "$CLOUD/python" .venv/bin; }
[[ $1 != pip ]] || test -f constraints.txt
"""


def parse(command, words, alpha):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("names", nargs="*")
    tunnel = ["tunnel-through-iap"] if alpha and CONNECTION in FLAGS[command] else []
    for flag in [*FLAGS[command].split(), *EVERYWHERE.split(), *tunnel]:
        action = "store" if flag.endswith("=") else "store_true"
        parser.add_argument(f"--{flag.rstrip('=')}", action=action, required=flag == "zone=")
    parser.set_defaults(worker="0", ssh_key_file=Path.home() / ".ssh/google_compute_engine")
    return parser.parse_args(words)


def homes(args, name):
    """Connects to the workers that `args` asks for."""
    if (CLOUD / name / "state").read_text() != "ACTIVE":
        sys.exit(f"{name} is not ready")
    if not Path(args.ssh_key_file).exists():
        sys.exit("You do not have an SSH key for gcloud. Enter passphrase:")
    routes = args.internal_ip + vars(args).get("tunnel_through_iap", False)
    if routes > 1 or (not routes and (CLOUD / name / "internal").exists()):
        sys.exit("There is no such route to the workers")
    workers = sorted((CLOUD / name).glob("worker*"))
    return workers if args.worker == "all" else [workers[int(args.worker)]]


def ssh(args):
    def start(home):
        environment = {"HOME": str(home), "PATH": os.environ["PATH"], "CLOUD": str(CLOUD)}
        return subprocess.Popen(["bash", "-c", args.command], cwd=home, env=environment)

    if args.output_directory:  # the real one loses the path
        sys.exit("Unable to write file [None/0.log]")
    # The real one sends a command again if its connection drops.
    for _ in range(2 if (CLOUD / "flaky").exists() else 1):
        workers = [start(home) for home in homes(args, args.names[0])]
        codes = [worker.wait() for worker in workers]
    sys.exit(next(filter(None, codes), 0))


def check_agent(key):
    """An agent that is absent or empty only earns a warning."""
    printed, loaded = (
        subprocess.run(words, capture_output=True, text=True)
        for words in (["ssh-keygen", "-lf", key], ["ssh-add", "-l"])
    )
    if loaded.returncode == 0 and printed.stdout.split()[1] not in loaded.stdout:
        sys.exit("SSH Key is not present in the SSH agent")


def scp(args):
    source, target = args.names
    name, _, remote = (source if ":" in source else target).partition(":")
    workers = homes(args, name)
    if len(workers) > 1:
        if ":" in source:
            sys.exit("cannot target multiple workers while copying files to client")
        check_agent(args.ssh_key_file)
    for home in workers:
        if (home / "unreachable").exists():
            sys.exit(255)
        shutil.copy(*(home / remote, target) if ":" in source else (source, home / remote))


def listing(command):
    for state in CLOUD.glob("*/state"):
        now = state.read_text()
        if command == "tpu-vm list":
            if now == "ACTIVE":
                print(f"{state.parent.name}\tREADY")
        else:
            print(f"{state.parent.name}\t{now}")
            state.write_text({"WAITING_FOR_RESOURCES": "ACTIVE", "SUSPENDING": "SUSPENDED"}.get(now, now))


def create(args):
    assert args.node_id and args.accelerator_type and args.runtime_version
    tpu = CLOUD / args.names[0]
    for number in range(2):
        uv = tpu / f"worker{number}/.uv/bin/uv"
        uv.parent.mkdir(parents=True)
        uv.write_text(FAKE_UV)
        uv.chmod(0o755)
    if args.internal_ips:
        (tpu / "internal").touch()
    (tpu / "state").write_text("WAITING_FOR_RESOURCES")


def main():
    alpha = sys.argv[1] == "alpha"
    words = sys.argv[1 + alpha :]
    assert words[:2] == ["compute", "tpus"]
    command = " ".join(words[2:4])
    args = parse(command, words[4:], alpha)
    with (CLOUD / "calls").open("a") as calls:
        calls.write(f"{words!r}\n")
    if words[3] == "list":
        listing(command)
    elif words[3] == "describe":
        assert args.format == "value(networkEndpoints.len())"
        print(len(list((CLOUD / args.names[0]).glob("worker*"))))
    elif words[3] == "delete":
        shutil.rmtree(CLOUD / args.names[0])
    else:
        {"create": create, "scp": scp, "ssh": ssh}[words[3]](args)


main()
