#!/usr/bin/env bash
# What slurm.sh submits: the batch script, and each task that it starts.
#
#   slurm_job.sh ROOT batch|task ARGS...
#
# Slurm runs a copy of this file, so it is told where the checkout is.
set -euo pipefail
# shellcheck source=common.sh
source "$1/launch/common.sh"
stage=$2
shift 2

MOST_RESTARTS=100
TERMINATED=143 # SIGTERM came before there was anything to save

task() {
  if ((SLURM_NTASKS > 1)); then
    export GESTURE_JAX_COORDINATOR=$coordinator
    export GESTURE_JAX_PROCESSES=$SLURM_NTASKS GESTURE_JAX_PROCESS_ID=$SLURM_PROCID
    if [[ -z ${SLURM_GPUS_PER_TASK:-} ]]; then # otherwise each task sees only its own
      IFS=, read -ra neighbours <<<"$SLURM_GTIDS"
      gpus=$(gpu_share "$SLURM_LOCALID" ${#neighbours[@]})
      [[ ! $gpus ]] || export GESTURE_JAX_LOCAL_DEVICES=$gpus
    fi
  fi
  exec "$ROOT/launch/job.sh" "$@"
}

batch() {
  local status=0 ended=''
  export coordinator=$SLURMD_NODENAME:$((20000 + SLURM_JOB_ID % 10000)) # task 0 runs on this node
  # Debian and Ubuntu resolve a machine's own name to loopback, where other nodes could not reach it.
  if ((${SLURM_JOB_NUM_NODES:-1} > 1)) && [[ $(getent ahostsv4 "$SLURMD_NODENAME") == 127.* ]]; then
    export JAX_COORDINATOR_BIND_ADDRESS=0.0.0.0:${coordinator##*:}
  fi
  # From Slurm 22.05 to 23.11, srun does not inherit this from sbatch.
  [[ -z ${SLURM_CPUS_PER_TASK:-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

  # Slurm signals this script only if it is itself cancelling or requeueing the job. The tasks then save.
  trap 'ended=1' TERM
  srun --kill-on-bad-exit=0 "$ROOT/launch/slurm_job.sh" "$ROOT" task "$@" &
  await $! || status=$?
  if [[ ! $ended ]] && ((status == PREEMPTED || status == TERMINATED)); then
    if ((${SLURM_RESTART_COUNT:-0} < MOST_RESTARTS)); then
      say "Requeueing job $SLURM_JOB_ID."
      scontrol requeue "$SLURM_JOB_ID"
    else
      say "Job $SLURM_JOB_ID has restarted $MOST_RESTARTS times. Submit it again to go on."
    fi
  fi
  exit $status
}

"$stage" "$@"
