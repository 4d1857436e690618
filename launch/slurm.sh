#!/usr/bin/env bash
# Submits one experiment to Slurm. Each task is one process. The job is requeued when it is preempted
# or nears its time limit, and then resumes.
#
#   launch/slurm.sh [--dry-run] [--wait] [SBATCH_OPTIONS...] -- ARGS...
#
#   launch/slurm.sh --nodes=2 --gpus-per-node=4 --cpus-per-task=32 --time=4:00:00 -- --config C --workdir W
#
# With --wait it ends when the job does, with the job's exit code; Ctrl-C or SIGTERM cancels the job.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

# A sweep sets GESTURE_JAX_WAIT, and keeps standard output as its worker's log.
options=() named='' wait=${GESTURE_JAX_WAIT:-}
while (($#)) && [[ $1 != -- ]]; do
  case $1 in
    -h | --help) usage && exit ;;
    --dry-run) dry_run=1 ;;
    -W | --wait) wait=1 ;;
    -J* | --job-name*) named=1 options+=("$1") ;;
    *) options+=("$1") ;;
  esac
  shift
done
(($# > 1)) || die "Put the experiment's arguments after --: launch/slurm.sh [SBATCH_OPTIONS...] -- ARGS..."
shift

submit=(sbatch --parsable --requeue --open-mode=append --signal=TERM@120 ${wait:+--wait})
if [[ ! $named ]]; then
  # The same command, submitted twice, waits for the first instead of running beside it.
  read -r checksum _ < <(quote "$PWD" "$@" | cksum)
  submit+=("--job-name=gesture-jax-$checksum" --dependency=singleton)
fi
submit+=("${options[@]}" "$ROOT/launch/slurm_job.sh" "$ROOT" batch "$@")
if [[ $dry_run ]]; then
  quote "${submit[@]}"
  exit
fi

job='' stopped=''
trap 'stopped=1' TERM INT HUP
# In a session of its own, so that Ctrl-C does not end sbatch before it has named the job.
exec {answer}< <(exec setsid "${submit[@]}")
sbatch=$!
until IFS=';' read -r job _ <&"$answer"; do (($? > 128)) || exit 1; done
echo "$job${GESTURE_JAX_WAIT:+ is the Slurm job, which has a log of its own}"
say "Submitted job $job. It logs to slurm-$job.out unless --output says otherwise. To stop it: scancel $job"

cancel() {
  say "Cancelling job $job. The same command resumes it."
  kill "$sbatch" 2>/dev/null || true
  scancel "$job" || die "Job $job may still be running. To stop it: scancel $job"
  exit "$PREEMPTED"
}
trap cancel TERM INT HUP
[[ ! $stopped ]] || cancel
wait "$sbatch"
