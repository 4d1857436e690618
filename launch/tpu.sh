#!/usr/bin/env bash
# Runs one experiment on all workers of a Cloud TPU VM or pod, v4 to v6e.
#
#   launch/tpu.sh [--dry-run] ACTION NAME --zone=ZONE [OPTIONS] [-- ARGS...]
#
# actions:
#   create    ask for the TPU, and wait until it is ready
#   install   copy this checkout to every worker, and install it
#   run       install, then run ARGS to the end; with --type, first create the TPU if there is none
#   stop      make the run save and stop
#   logs      fetch each worker's log into NAME-logs/
#   delete    delete the TPU, which ends its billing
#
# options:
#   --project=ID      by default gcloud's own
#   --type=TYPE       such as v6e-16
#   --runtime=NAME    by default the one for the type
#   --spot            use Spot VMs; after a preemption, run deletes what is left, creates anew and resumes
#   --setup=FILE      a bash script for every worker to run after each install, say to mount the recordings
#   --delete          when the run ends, fails or is stopped, fetch the logs and delete the TPU
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

PAUSE=30        # seconds between looks at the TPU's state
MOST_RETRIES=10 # on one TPU; a preemption starts the count anew
DISCONNECTED=255
WORKER=gesture_jax/launch/tpu_worker.sh

words=() zone='' project='' type='' runtime='' spot='' setup='' delete=''
while (($#)) && [[ $1 != -- ]]; do
  case $1 in
    -h | --help) usage && exit ;;
    --dry-run) dry_run=1 ;;
    --zone=* | --project=* | --type=* | --runtime=* | --setup=*) declare "${1#--}" ;;
    --spot | --delete) declare "${1#--}=1" ;;
    -*) die "There is no option $1. Write values as --option=VALUE; --help lists the options." ;;
    *) words+=("$1") ;;
  esac
  shift
done
shift || true
action=${words[0]:-} name=${words[1]:-}
[[ ${#words[@]} == 2 && $action =~ ^(create|install|run|stop|logs|delete)$ ]] ||
  die "Give an action (create, install, run, stop, logs or delete) and the TPU's name. See --help."
[[ $name =~ ^[a-z]([a-z0-9-]*[a-z0-9])?$ ]] || die "A TPU's name has lower-case letters, digits and hyphens."
[[ $zone ]] || die "Give the TPU's --zone=ZONE."
if [[ ! $type && ($action == create || ($action == run && $spot)) ]]; then
  die "Creating a TPU needs its --type=TYPE, such as v6e-16."
fi
[[ ! $setup || -f $setup ]] || die "There is no file $setup."
[[ $action != run || $# -gt 0 ]] || die "Put the experiment's arguments after --."
case $runtime,$type in
  ,v4-*) runtime=tpu-ubuntu2204-base ;;
  ,v5litepod-*) runtime=v2-alpha-tpuv5-lite ;;
  ,v5p-*) runtime=v2-alpha-tpuv5 ;;
  ,v6e-*) runtime=v2-alpha-tpuv6e ;;
  ,?*) die "The type $type needs a --runtime=NAME. Types after v6e run only on GKE: see launch/gke.sh." ;;
esac
place=("--zone=$zone" ${project:+"--project=$project"})

tpus() { run gcloud compute tpus "$@" "${place[@]}"; }

# Runs the shell command $1 on every worker.
everywhere() { tpus tpu-vm ssh "$name" --worker=all --ssh-flag=-oServerAliveInterval=30 "--command=$1" "${@:2}"; }

# Sets `node` and `request` to the states of the TPU and of its queued resource; empty where there is none.
# Unlike `describe`, a listing tells an absent TPU from a failed query. A dry run assumes the states $1 and $2.
look() {
  local nodes requests
  nodes=$(tpus tpu-vm list '--format=value(name.basename(),state)') || return 1
  requests=$(tpus queued-resources list '--format=value(name.basename(),state.state)') || return 1
  node=$(awk -v name="$name" '$1 == name { print $2 }' <<<"$nodes")
  request=$(awk -v name="$name" '$1 == name { print $2 }' <<<"$requests")
  if [[ $dry_run ]]; then
    printf '%s\n' "$nodes" "$requests"
    node=${1-READY} request=${2-ACTIVE}
  fi
}

# Hours into a run, one failed query is no reason to give up.
look_patiently() {
  local tries
  for ((tries = 1; tries < MOST_RETRIES; tries++)); do
    look && return 0 # in a trap, a bare return gives the status of the interrupted command
    sleep $PAUSE
  done
  look
}

ask() {
  say "Asking for $name, a $type in $zone. It is billed from when it is ready until it is deleted."
  exists=1
  tpus queued-resources create "$name" "--node-id=$name" "--accelerator-type=$type" \
    "--runtime-version=$runtime" ${spot:+--spot}
}

remove() {
  say "Deleting $name, with whatever is on its own disks."
  if [[ $request ]]; then
    tpus queued-resources delete "$name" --force --quiet
  else
    tpus tpu-vm delete "$name" --quiet
  fi
  exists=''
}

await_ready() {
  local seen=''
  while look_patiently; [[ $node != READY ]]; do
    case $node,$request in
      ,) exists='' && die "There is no TPU named $name in $zone. Give --type=TYPE to create it." ;;
      STOPPED,* | *,FAILED) die "$name cannot be used: its state is ${node:-$request}." ;;
      *,SUSPENDING | *,DELETING) ;;
      PREEMPTED,* | TERMINATED,* | *,SUSPENDED)
        [[ $spot ]] || die "$name is gone, and only with --spot is it created anew. Delete it first."
        say "$name was preempted."
        remove
        ask
        retries=0
        ;;
    esac
    [[ $seen == "$node,$request" ]] || say "Waiting for $name, which is ${node:-$request}."
    seen=$node,$request
    sleep $PAUSE &
    wait $!
  done
}

create() {
  if [[ $type ]]; then look '' ''; else look; fi
  if [[ $node$request ]]; then exists=1; elif [[ $type ]]; then ask; fi
  await_ready
}

install() {
  local archive=${XDG_CACHE_HOME:-$HOME/.cache}/gesture_jax/$name.tar.gz unpack
  unpack="mkdir -p gesture_jax && tar -xzf gesture_jax.tar.gz -C gesture_jax && $WORKER install"
  [[ ! $setup ]] || unpack+=" && $(quote bash -ec "$(<"$setup")")"
  run mkdir -p "${archive%/*}" &&
    run tar -czf "$archive" -C "$ROOT" --exclude=__pycache__ \
      gesture_jax configs data_builders launch pyproject.toml requirements.txt README.md LICENSE &&
    tpus tpu-vm scp "$archive" "$name:gesture_jax.tar.gz" --worker=all &&
    everywhere "if flock -n gesture_jax.lock true; then $unpack; else echo 'A run is going on: not installing.'; fi"
}

stop() { everywhere "$WORKER stop"; }

logs() {
  run mkdir -p "$name-logs"
  everywhere 'cat gesture_jax.log' "--output-directory=$name-logs"
  say "Each worker's log is in $name-logs/."
}

finish() {
  if [[ $delete && $exists ]]; then
    look_patiently
    [[ $node != READY ]] || logs || true
    remove
  fi
  exit "$1"
}

interrupt() {
  trap - TERM INT
  say "Stopping the run. The same command resumes it."
  # The command that starts the run may still be on its way.
  while [[ ${node:-} == READY ]] && stop && sleep 1 && [[ $(jobs -pr) ]]; do :; done
  finish "$PREEMPTED"
}

supervise() {
  if ! in_bucket "$@"; then
    # An absolute path may lie on a disk that --setup mounts.
    [[ ! $delete || " $*" != *" --workdir"[\ =][!/]* ]] ||
      die "--delete would delete the results with the TPU. Give a gs:// path as --workdir."
    say "warning: the results do not go to a gs:// path. The workers' own disks go with the TPU."
  fi
  trap interrupt TERM INT
  retries=0
  create
  while true; do
    status=0
    if install; then
      everywhere "$(quote "$WORKER" run "$(date +%s%N)" "$@")" &
      wait $! || status=$?
    else
      status=$?
    fi
    ((status)) || break
    ((status != OCCUPIED)) || exit "$status" # --delete must not end another run
    sleep $PAUSE # a preemption takes a moment to show
    look_patiently
    if [[ $node == READY ]]; then
      ((status == PREEMPTED || status == DISCONNECTED)) || break
      ((++retries <= MOST_RETRIES)) || break
    fi
    await_ready
    say "Resuming."
  done
  finish "$status"
}

exists=''
trap '[[ ! $exists || $dry_run ]] || say "$name still exists, and is billed whenever it is up. To delete it:
  $(quote "$0" delete "$name" "${place[@]}")"' EXIT
case $action in
  create) create ;;
  run) supervise "$@" ;;
  *)
    look
    [[ $node$request ]] || die "There is no TPU named $name in $zone."
    exists=1
    if [[ $action == delete ]]; then remove; else "$action"; fi
    ;;
esac
