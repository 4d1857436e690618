#!/usr/bin/env bash
# Tries launch/slurm.sh on a real one-node Slurm, which it starts in a network namespace of its own.
# It needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
#
#   benchmarks/slurm.sh FOLDER [job] [sweep]
set -euo pipefail
# shellcheck source=../launch/common.sh
source "$(dirname "$0")/../launch/common.sh"
[[ ${1:-} && ! -e $1 ]] || die "Give a new folder to work in."
[[ ${ISOLATED:-} ]] || ISOLATED=1 exec unshare --net --uts "$0" "$@"
find_python
mkdir -p "$1/state" "$1/spool"
cd "$1"
shift
(($#)) || set -- job sweep

hostname localhost
ip link set lo up
ip link add near type veth peer name far # Slurm's address look-up wants an IPv4 address besides loopback's
ip address add 192.0.2.1/24 dev near
ip link set near up

export SLURM_CONF=$PWD/slurm.conf PYTHONPATH=$ROOT/tests JAX_PLATFORMS=cpu
cat >slurm.conf <<END
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket,cred_expire=5
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
JobCompType=jobcomp/filetxt
JobCompLoc=$PWD/jobs.txt
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=usual Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
END

await_true() { # what, then the command that tells
  local deadline=$((SECONDS + 600))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || die "Gave up waiting for $1. See the logs in $PWD."
    sleep 0.2
  done
}
prints() { [[ $("${@:2}") == "$1" ]]; }
at_least() { (($(grep -c "$2" "$3") >= $1)); }

finish() {
  scancel --me || true
  (await_true "the jobs to end" prints '' squeue --noheader) || true
  jobs -p | xargs -r kill
  wait
}
mungekey --create --keyfile="$PWD/munge.key"
munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
  --pid-file="$PWD/munged.pid" --seed-file="$PWD/munge.seed" &>munged.log &
trap finish EXIT
await_true munge test -S munge.socket
slurmctld -D &>slurmctld.log &
slurmd -D &>slurmd.log &
await_true Slurm prints idle sinfo --noheader --partition=usual --format=%t
sinfo --version

toy=(--config "$ROOT/tests/toy.py:streams=skeleton" "--config.data.dir=$PWD/data" --config.refit=false)

# Two tasks train one run. It is warned of its time limit, then preempted by another job, and still ends well.
job() {
  local workdir="$PWD/it's a \"run\"" id log waiting history
  history=$workdir/streams/skeleton/holdout_fit/history.json
  "$ROOT/launch/slurm.sh" --wait --ntasks=2 -- "${toy[@]}" --workdir "$workdir" \
    --config.streams.skeleton.train.steps=1000 >job.id &
  waiting=$!
  await_true "the job's number" test -s job.id
  id=$(<job.id) log=slurm-$id.out
  await_true "a checkpoint" test -e "$history"
  scancel --signal=TERM "$id" # as --signal does before the time limit
  await_true "the first restart" at_least 1 Resuming "$log"
  touch resumed
  await_true "another checkpoint" test "$history" -nt resumed
  sbatch --partition=urgent --ntasks=2 --wrap=true --output=/dev/null
  wait "$waiting"
  grep -aEo 'on 2 device.*|Saved .*|Requeueing .*|CANCELLED .*|Resuming .*|fused .*' "$log"
  at_least 2 Resuming "$log" || die "The job did not resume twice."
  test -s "$workdir/results.json"
  say "The two-task job passed."
}

# Two workers, each a Slurm job, share six trials. The controller is killed on the way, and started again.
sweep() {
  local controller command=("$PYTHON" -m gesture_jax.sweep "${toy[@]}" --workdir sweep --trials 6 --parallel 2)
  command+=(--config.streams.skeleton.train.steps=300 --launcher "$(quote "$ROOT/launch/slurm.sh") --ntasks=1 --")
  PYTHONPATH=$ROOT:$PYTHONPATH "${command[@]}" &
  controller=$!
  await_true "the third trial" test -e sweep/trials/0002/settings.json
  kill -KILL $controller
  await_true "its jobs to be cancelled" prints '' squeue --noheader
  PYTHONPATH=$ROOT:$PYTHONPATH "${command[@]}"
  prints 6 grep -cE '^[0-9]+,(complete|pruned),' sweep/trials.csv
  await_true "its jobs to end" prints '' squeue --noheader
  say "The sweep passed."
}

for check; do "$check"; done
grep -Eo 'JobId=[0-9]+|JobState=[A-Z_]+|ProcCnt=[0-9]+' jobs.txt | xargs -n 3
