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
#   logs      fetch each worker's logs into NAME-logs/
#   delete    delete the TPU, which ends its billing
#
# options:
#   --project=ID      by default gcloud's own
#   --type=TYPE       such as v6e-16
#   --runtime=NAME    by default the one for the type
#   --spot            use Spot VMs; after a preemption, run deletes what is left, creates anew and resumes
#   --setup=FILE      a bash script for every worker to run after each install, say to mount the recordings
#   --delete          when the run ends, fails or is stopped, fetch the logs and delete the TPU, unless
#                     a log did not arrive or the work directory is on the TPU's own disk
#
# gcloud's own flags, written as --flag or --flag=VALUE:
#   to connect        --internal-ip, --tunnel-through-iap, --ssh-key-file, --ssh-key-expire-after,
#                     --strict-host-key-checking, --ssh-flag, --scp-flag
#   for every call    --account, --billing-project, --configuration, --impersonate-service-account, --verbosity
#   to create         any other, such as --reserved, --network, --service-account or --internal-ips
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=gcloud.sh
source "$ROOT/launch/gcloud.sh"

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
    --zone | --project | --type | --runtime | --setup | --spot=* | --delete=* | -[!-]*)
      die "There is no option $1. Write values as --option=VALUE; --help lists the options."
      ;;
    --*) pass_on "$1" ;;
    *) words+=("$1") ;;
  esac
  shift
done
shift || true
action=${words[0]:-} name=${words[1]:-}
[[ ${#words[@]} == 2 && $action =~ ^(create|install|run|stop|logs|delete)$ ]] ||
  die "Give an action (create, install, run, stop, logs or delete) and the TPU's name, and values as --option=VALUE."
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
for_all=("--zone=$zone" ${project:+"--project=$project"} "${for_all[@]}")
if [[ ${for_create[*]} && ! ($type && $action =~ ^(create|run)$) ]]; then
  die "There is no option ${for_create[0]}, unless gcloud is to create the TPU with it. See --help."
fi

# Hours into a run, one failed query is no reason to give up.
look_patiently() {
  local tries
  for ((tries = 1; tries < MOST_RETRIES; tries++)); do
    look && return 0 # in a trap, a bare return gives the status of the interrupted command
    sleep $PAUSE
  done
  look
}

# The request may have been filed all the same.
refused() {
  look && [[ ! $node$request ]] && exists=''
  die "gcloud did not create $name."
}

ask() {
  say "Asking for $name, a $type in $zone. It is billed from when it is ready until it is deleted."
  exists=1 blank=1
  tpus queued-resources create "$name" "--node-id=$name" "--accelerator-type=$type" \
    "--runtime-version=$runtime" ${spot:+--spot} "${for_create[@]}" || refused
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
  if [[ $node$request ]]; then
    exists=1
    [[ ! ${for_create[*]} ]] || say "warning: $name exists already, so it does not get ${for_create[*]}."
  elif [[ $type ]]; then
    ask
  fi
  await_ready
}

install() {
  local archive=${XDG_CACHE_HOME:-$HOME/.cache}/gesture_jax/$name.tar.gz unpack
  unpack="mkdir -p gesture_jax && tar -xzf gesture_jax.tar.gz -C gesture_jax && gesture_jax/launch/install.sh tpu"
  [[ ! $setup ]] || unpack+=" && $(quote bash -ec "$(<"$setup")")"
  run mkdir -p "${archive%/*}" &&
    run tar -czf "$archive" -C "$ROOT" --exclude=__pycache__ gesture_jax configs data_builders launch \
      .python-version constraints.txt pyproject.toml requirements.txt README.md LICENSE &&
    copy all "$archive" "$name:gesture_jax.tar.gz" &&
    everywhere "if flock -n gesture_jax.lock true; then $unpack; else echo 'A run is going on: not installing.'; fi"
}

stop() { everywhere "$WORKER stop"; }

# Whether nothing would be lost with the TPU, once this has fetched its logs.
secured() {
  [[ $blank || $node =~ ^(|PREEMPTED|TERMINATED|DELETING)$ ]] ||
    { [[ $node == READY ]] && logs && everywhere "$(quote "$WORKER" expendable "${arguments[@]}")"; }
}

finish() {
  if [[ $delete && $exists ]]; then
    look_patiently
    if ! secured; then
      say "error: Not deleting $name: that could lose its logs or its work."
      exit $(($1 ? $1 : 1))
    fi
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
      blank=''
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

arguments=("$@") exists=''
blank='' # this script created the TPU, and has started nothing on it
[[ $action == delete ]] || check_key
trap '[[ ! $exists || $dry_run ]] || say "$name still exists, and is billed whenever it is up. To delete it:
  $(quote "$0" delete "$name" "${for_all[@]}")"' EXIT
case $action in
  create) create ;;
  run) supervise "$@" ;;
  *)
    look
    [[ $node$request ]] || die "There is no TPU named $name in $zone."
    exists=1
    case $action in
      delete) remove ;;
      logs) logs || die "Not all logs could be fetched." ;;
      *) "$action" ;;
    esac
    ;;
esac
