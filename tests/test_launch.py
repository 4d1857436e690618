"""The launch scripts, on a PATH that holds only fakes and basic tools."""

import ast
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from kubeflow_trainer_api.models import JobsetV1alpha2JobSet

LAUNCH = Path(__file__).resolve().parents[1] / "launch"
RELEASE = (LAUNCH.parent / ".python-version").read_text().strip()
TOOLS = """awk bash cat cksum cp date dirname env flock grep gzip mkdir mv rm sed seq setsid ssh-keygen
    stat tail tar touch true wc xargs kill"""
AWKWARD = [
    "--workdir",
    "gs://b/a  b",
    "it's",
    '"$HOME" $(id) $$ `id` \\ & *',
    "",
    "手\nを",
    "@NAME@",
    "--spot",
]
MAIN = ["-m", "gesture_jax.main", *AWKWARD]

# Stands in for Python: records how it was started, then does what the test has put in $CLOUD/job.
RECORDER = f"""#!/bin/bash
[[ $1 != -c ]] || exec {sys.executable} -S "$@"
{sys.executable} -S -c '
import json, os, sys
ours = {{key[12:]: value for key, value in os.environ.items() if key.startswith("GESTURE_JAX_")}}
open(os.environ["CLOUD"] + "/started", "a").write(json.dumps([sys.argv[1:], ours]) + "\\n")' "$@"
source "$CLOUD/job"
"""
UNTIL_STOPPED = 'trap "exit 75" TERM; echo >>"$CLOUD/waiting"; for _ in {1..600}; do sleep 1; done'


class Machine:
    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        self.bin.mkdir()
        for tool in TOOLS.split():
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.fake("sleep", f"exec {shutil.which('sleep')} 0.05")
        self.fake("gcloud", f'exec {sys.executable} -S {Path(__file__).with_name("fake_gcloud.py")} "$@"')
        self.fake("ssh-add", "exit 2")  # there is no agent
        self.key = folder / ".ssh/google_compute_engine"
        self.key.parent.mkdir()
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", self.key], check=True)
        (folder / "python").write_text(RECORDER)
        (folder / "python").chmod(0o755)
        self.job("echo trained")
        self.env = {"PATH": self.bin, "HOME": folder, "CLOUD": folder, "PYTHON": folder / "python"}

    def fake(self, name, script):
        (self.bin / name).write_text(f"#!/bin/bash\n{script}\n")
        (self.bin / name).chmod(0o755)

    def job(self, script):
        (self.folder / "job").write_text(script)

    def start(self, script, *args, **env):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([LAUNCH / script, *args], cwd=self.folder, env=self.env | env, **pipes)

    def run(self, script, *args, **env):
        return finish(self.start(script, *args, **env))

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def started(self):
        return [json.loads(line) for line in self.lines("started")]

    def calls(self):
        return [ast.literal_eval(line) for line in self.lines("calls")]

    def await_waiting(self, count):
        deadline = time.time() + 60
        while len(self.lines("waiting")) < count:
            assert time.time() < deadline
            time.sleep(0.02)


def finish(process):
    out, err = process.communicate(timeout=90)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_local_processes_get_their_places_their_gpus_and_the_arguments_unchanged(machine):
    assert machine.run("local.sh", "2", *AWKWARD, CUDA_VISIBLE_DEVICES="4,5,6,7").returncode == 0
    started = sorted(machine.started(), key=lambda start: start[1]["PROCESS_ID"])
    assert [args for args, _ in started] == [MAIN, MAIN]
    common = {"COORDINATOR": started[0][1]["COORDINATOR"], "PROCESSES": "2"}
    assert re.fullmatch(r"127\.0\.0\.1:\d+", common["COORDINATOR"])
    assert [env for _, env in started] == [
        common | {"PROCESS_ID": "0", "LOCAL_DEVICES": "0,1"},
        common | {"PROCESS_ID": "1", "LOCAL_DEVICES": "2,3"},
    ]


def test_a_local_dry_run_starts_nothing_and_prints_a_script_that_does_the_same(machine):
    script = machine.run("local.sh", "--dry-run", "2", "build", *AWKWARD).stdout
    assert not machine.started()
    subprocess.run([machine.bin / "bash", "-c", f"{script}wait"], env=machine.env, check=True)
    assert [args for args, _ in machine.started()] == [["-m", "gesture_jax.build", *AWKWARD]] * 2


def test_sigterm_reaches_every_local_process_and_a_failure_decides_the_exit_code(machine):
    machine.job(UNTIL_STOPPED)
    process = machine.start("local.sh", "2")
    machine.await_waiting(2)
    process.terminate()
    assert finish(process).returncode == 75
    machine.job("exit $((3 * GESTURE_JAX_PROCESS_ID))")
    assert machine.run("local.sh", "2").returncode == 3


def test_a_slurm_dry_run_prints_the_submission(machine):
    machine.fake("sbatch", 'printf "%s\\0" "$@" >submitted; echo "12;cluster"')
    arguments = ["--comment=a b", "-n", "2", "--", *AWKWARD]
    printed = shlex.split(machine.run("slurm.sh", "--dry-run", *arguments).stdout)
    assert not (machine.folder / "submitted").exists()
    assert machine.run("slurm.sh", *arguments).stdout == "12\n"
    assert printed == ["sbatch", *(machine.folder / "submitted").read_text().split("\0")[:-1]]
    assert printed[-len(AWKWARD) :] == AWKWARD and "--requeue" in printed


@pytest.mark.parametrize(("code", "restarts", "requeued"), [(75, 0, True), (1, 0, False), (75, 100, False)])
def test_only_a_preempted_slurm_job_is_requeued(machine, code, restarts, requeued):
    machine.fake("srun", 'shift; SLURM_PROCID=3 SLURM_LOCALID=1 SLURM_GTIDS=2,3 exec "$@"')
    machine.fake("scontrol", 'echo "$@" >controlled')
    machine.job(f"exit {code}")
    slurm = {"SLURMD_NODENAME": "node", "SLURM_JOB_ID": "7", "SLURM_NTASKS": "4"}
    slurm |= {"SLURM_RESTART_COUNT": str(restarts), "CUDA_VISIBLE_DEVICES": "0,1"}
    assert machine.run("slurm_job.sh", LAUNCH.parent, "batch", *AWKWARD, **slurm).returncode == code
    place = {"COORDINATOR": "node:20007", "PROCESSES": "4", "PROCESS_ID": "3", "LOCAL_DEVICES": "1"}
    assert machine.started() == [[MAIN, place]]
    assert machine.lines("controlled") == ["requeue 7"] * requeued


POD = ["pod", "--zone=z", "--project=p", "--type=v6e-8"]


def changes(calls):
    """The calls that do more than look, without the number of the attempt."""
    doing = [call for call in calls if call[3] not in ("list", "describe")]
    return [[re.sub(r"run \d+", "run", word) for word in call] for call in doing]


def test_a_tpu_run_does_what_its_dry_run_prints_once_on_each_worker(machine):
    (machine.folder / "flaky").touch()
    (machine.folder / "setup.sh").write_text("echo 'set up' \"$HOME\"\n")
    arguments = ["run", *POD, "--setup=setup.sh", "--delete", "--", *AWKWARD]
    plan = machine.run("tpu.sh", "--dry-run", *arguments).stdout
    assert not machine.calls()
    done = machine.run("tpu.sh", *arguments)
    assert done.returncode == 0 and "set up" in done.stdout and "trained" in done.stdout
    assert machine.started() == [[MAIN, {"COORDINATOR": "auto"}]] * 2
    assert machine.lines("pod-logs/1.log") == ["trained"]
    assert "Deleting pod" in done.stderr and not (machine.folder / "pod").exists()

    calls = [call for call in machine.calls() if "--worker=1" not in call]  # a dry run assumes one worker
    (machine.folder / "calls").unlink()
    machine.fake("gcloud", f"{sys.executable} -S -c 'import sys; print(sys.argv[1:])' \"$@\" >>calls")
    subprocess.run([machine.bin / "bash", "-ec", plan], env=machine.env, cwd=machine.folder, check=True)
    assert changes(machine.calls()) == changes(calls)


def test_a_preempted_spot_tpu_is_created_anew_and_the_user_hears_what_is_billed(machine):
    machine.job(
        """(($(grep -c create "$CLOUD/calls") == 2)) || { printf SUSPENDING >"$CLOUD/pod/state"; exit 1; }"""
    )
    done = machine.run("tpu.sh", "run", *POD, "--spot", "--", *AWKWARD)
    assert done.returncode == 0 and len(machine.started()) == 4
    actions = [call[3] for call in changes(machine.calls())]
    assert actions == ["create", "scp", "ssh", "ssh", "delete", "create", "scp", "ssh", "ssh"]
    assert "was preempted" in done.stderr and "Deleting pod" in done.stderr
    assert "billed" in done.stderr.splitlines()[-2]
    assert machine.run("tpu.sh", *shlex.split(done.stderr.splitlines()[-1])[1:]).returncode == 0
    assert not (machine.folder / "pod").exists()


def test_a_failed_tpu_run_is_not_repeated_and_nothing_is_deleted(machine):
    machine.job("exit 1")
    done = machine.run("tpu.sh", "run", *POD, "--spot", "--", *AWKWARD)
    assert done.returncode == 1 and len(machine.started()) == 2
    assert "still exists" in done.stderr and (machine.folder / "pod").exists()


def test_a_failed_runs_logs_are_fetched_before_its_tpu_is_deleted_and_outlast_the_next_run(machine):
    for attempt in ("first", "second"):
        machine.job(f'echo "{attempt} failure of ${{HOME##*/}}" >&2; exit 3')
        assert machine.run("tpu.sh", "run", *POD, "--delete", "--", *AWKWARD).returncode == 3
        assert not (machine.folder / "pod").exists()
    for folder, attempt in (("pod-logs", "second"), ("pod-logs.~1~", "first")):
        for worker in range(2):
            assert machine.lines(f"{folder}/{worker}.log") == [f"{attempt} failure of worker{worker}"]
            assert (machine.folder / f"{folder}/{worker}.tpu_logs.tar.gz").exists()


@pytest.mark.parametrize(
    ("job", "code"), [('touch "$CLOUD/pod/worker1/unreachable"; exit 3', 3), ('mkdir -p "$CLOUD/work"', 1)]
)
def test_a_tpu_that_holds_the_only_copy_of_a_log_or_the_results_is_not_deleted(machine, job, code):
    machine.job(job)
    done = machine.run("tpu.sh", "run", *POD, "--delete", "--", "--workdir", machine.folder / "work")
    assert done.returncode == code and (machine.folder / "pod").exists()
    assert "Not deleting pod" in done.stderr and "billed" in done.stderr.splitlines()[-2]


def test_a_new_tpu_on_which_nothing_could_start_is_deleted(machine):
    (machine.folder / "setup.sh").write_text("touch unreachable; false")
    done = machine.run("tpu.sh", "run", *POD, "--setup=setup.sh", "--delete", "--", *AWKWARD)
    assert done.returncode == 1 and not machine.started() and not (machine.folder / "pod").exists()


@pytest.mark.parametrize("fault", ["missing", "no public half", "passphrase", "not in the agent"])
def test_a_key_that_gcloud_could_not_use_is_found_before_anything_is_billed(machine, fault):
    if fault == "passphrase":
        subprocess.run(["ssh-keygen", "-qpa", "1", "-P", "", "-N", "secret", "-f", machine.key], check=True)
    elif fault == "not in the agent":
        machine.fake("ssh-add", "echo 256 SHA256:other key")
    else:
        Path(f"{machine.key}{'' if fault == 'missing' else '.pub'}").unlink()
    done = machine.run("tpu.sh", "run", *POD, "--", *AWKWARD)
    assert done.returncode == 2 and not machine.calls()
    assert re.fullmatch(rf"error: .*: ssh-(keygen|add) .*{machine.key}.*\n", done.stderr)


@pytest.mark.parametrize("route", [[], ["--tunnel-through-iap"]])
def test_gclouds_flags_reach_the_commands_that_take_them(machine, route):
    for half in ("", ".pub"):
        Path(f"{machine.key}{half}").rename(machine.folder / f"my key{half}")
    machine.fake("ssh-add", 'ssh-keygen -lf "$CLOUD/my key"')
    creating = ["--reserved", "--network=a b", "--service-account=s@p", "--internal-ips"]
    flags = [*route, *creating, "--account=me", "--ssh-key-file=~/my key"]
    assert machine.run("tpu.sh", "run", *POD, *flags, "--delete", "--", *AWKWARD).returncode == 0
    assert set(creating) <= set(changes(machine.calls())[0])
    assert all("--account=me" in call for call in machine.calls())
    assert machine.lines("pod-logs/1.log") == ["trained"]


def test_workers_install_the_checkouts_python_and_pins(machine):
    assert machine.run("tpu.sh", "create", *POD).returncode == 0
    assert machine.run("tpu.sh", "install", *POD).returncode == 0
    environment, packages = machine.lines("pod/worker1/uv_calls")
    assert f"--python {RELEASE} " in environment
    assert "--constraint constraints.txt" in packages and packages.endswith(".[tpu]")


def test_without_an_environment_a_job_takes_the_checkouts_python_or_says_how_to_get_it(machine):
    checkout = shutil.copytree(LAUNCH, machine.folder / "checkout/launch").parent
    (checkout / ".python-version").write_text("3.99\n")
    machine.fake("python3", "echo wrong")
    done = machine.run(checkout / "launch/job.sh", PYTHON="")
    assert done.returncode == 2 and "no python3.99. Run make install" in done.stderr
    machine.fake("python3.99", "echo right")
    assert machine.run(checkout / "launch/job.sh", PYTHON="").stdout == "right\n"


def test_a_tpu_run_outlives_its_launcher_is_followed_again_and_stops_on_sigterm(machine):
    machine.job(UNTIL_STOPPED)
    first = machine.start("tpu.sh", "run", *POD, "--", *AWKWARD)
    machine.await_waiting(2)
    first.kill()
    other = machine.run("tpu.sh", "run", *POD, "--delete", "--", "--other")
    assert "running something else" in other.stderr and (machine.folder / "pod").exists()
    attempt = machine.lines("pod/worker1/gesture_jax.attempt")
    second = machine.start("tpu.sh", "run", *POD, "--", *AWKWARD)
    while machine.lines("pod/worker1/gesture_jax.attempt") == attempt and second.poll() is None:
        time.sleep(0.02)
    second.terminate()
    assert finish(second).returncode == 75 and len(machine.started()) == 2
    finish(first)  # its connections close only when the workers have stopped


def test_a_stopped_tpu_is_deleted_even_if_nobody_reads_the_scripts_output(machine):
    machine.job(UNTIL_STOPPED)
    with machine.start("tpu.sh", "run", *POD, "--delete", "--", *AWKWARD) as process:
        machine.await_waiting(2)
        process.stderr.close()
        process.terminate()
        assert process.wait(90) == 75 and not (machine.folder / "pod").exists()


SLICE = ["run", "job", "--image=repo/image@sha256:1", "--accelerator=tpu-v6e-slice", "--topology=4x8"]


@pytest.mark.parametrize("options", [[], ["--spot", "--bucket=raw", "--select=a/b=c", "--select=d=1"]])
def test_the_jobset_fits_the_schema_and_carries_the_arguments_unchanged(machine, options):
    machine.fake("kubectl", 'echo "$@" >asked; cat >manifest')
    arguments = [*SLICE, *options, "--namespace=n", "--", *AWKWARD]
    plan = machine.run("gke.sh", "--dry-run", *arguments).stdout.splitlines()
    assert not machine.lines("asked")
    assert "billed" in machine.run("gke.sh", *arguments).stderr
    assert plan == [f"kubectl {machine.lines('asked')[0]} <<'END'", *machine.lines("manifest"), "END"]

    manifest = yaml.safe_load("\n".join(machine.lines("manifest")))
    jobset = JobsetV1alpha2JobSet.from_dict(manifest)
    assert jobset.to_dict() == manifest  # a field that the schema lacks would be lost
    job = jobset.spec.replicated_jobs[0].template.spec
    pod = job.template.spec
    assert (job.completions, job.parallelism) == (8, 8)
    assert len(pod.node_selector) == (5 if options else 2) and bool(pod.volumes) == bool(options)
    as_kubernetes_reads = [re.sub(r"\$(\$)|\$\(\w+\)", r"\1", word) for word in pod.containers[0].args]
    assert as_kubernetes_reads == AWKWARD


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("local.sh --config x", "number of processes"),
        ("local.sh 3", "cannot share 2 GPU"),
        ("slurm.sh -n 2 --config x", "after --"),
        ("tpu.sh run pod --zone z -- x", "--option=VALUE"),
        ("tpu.sh run pod --zone=z -- x", "no TPU named pod"),
        ("tpu.sh run pod --zone=z --spot -- x", "--type"),
        (f"tpu.sh run {' '.join(POD)} --delete -- --workdir w --config.data.source=gs://b", "the results"),
        ("tpu.sh create pod --zone=z --type=tpu7x-8", "only on GKE"),
        ("tpu.sh run pod --zone=z --delet -- x", "no option --delet"),
        (f"tpu.sh run {' '.join(POD)} --delet -- x", "did not create"),
        (f"tpu.sh run {' '.join(POD)} --network n -- x", "--option=VALUE"),
        ("tpu.sh delete pod --zone=z", "no TPU named pod"),
        (f"gke.sh {' '.join(SLICE)} --chips=3 -- x", "cannot make up 4x8"),
        ("gke.sh run Job -- x", "lower-case"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_nothing(machine, command, message):
    done = machine.run(*command.split(), CUDA_VISIBLE_DEVICES="0,1")
    assert done.returncode == 2 and message in done.stderr.splitlines()[-1]
    assert not machine.started() and not changes(machine.calls())


def test_the_image_installs_from_the_files_that_it_has_copied_and_starts_the_job_script(machine):
    """Follows the Dockerfile in a folder, with a fake uv."""
    machine.fake("uv", 'echo "$@" >>"$CLOUD/uv_calls"; test -f constraints.txt')
    shutil.copytree(machine.bin, machine.folder / ".uv/bin", symlinks=True)
    (app := machine.folder / "app").mkdir()
    for kind, _, rest in (line.partition(" ") for line in (LAUNCH / "Dockerfile").read_text().splitlines()):
        if kind == "FROM":
            assert not re.search(r"\d", rest)
        elif kind == "COPY":
            *sources, target = rest.split()
            for source in (LAUNCH.parent / name for name in sources):
                (app / target).mkdir(exist_ok=True)
                if source.is_dir():
                    shutil.copytree(source, app / target, dirs_exist_ok=True)
                else:
                    shutil.copy(source, app / target)
        elif kind == "RUN":
            command = [machine.bin / "bash", "-c", rest]
            subprocess.run(command, cwd=app, env=machine.env | {"EXTRA": "gcs"}, check=True)
        elif kind == "ENTRYPOINT":
            assert machine.run(app / json.loads(rest)[0].removeprefix("/app/"), *AWKWARD).returncode == 0
    environment, packages = machine.lines("uv_calls")
    assert f"--python {RELEASE} " in environment and "--constraint constraints.txt" in packages
    assert machine.started() == [[MAIN, {}]]
