#!/usr/bin/env bash
# Runs one experiment as N cooperating processes on this machine. They share its GPUs evenly.
#
#   launch/local.sh [--dry-run] N ARGS...
#
# Ctrl-C or SIGTERM makes them save and stop, with exit code 75.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

case ${1:-} in
  -h | --help) usage && exit ;;
  --dry-run) dry_run=1 && shift ;;
esac
[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || die "Give the number of processes first: launch/local.sh [--dry-run] N ARGS..."
count=$1
shift

port=$(find_python && "$PYTHON" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
signal_all() { jobs -p | xargs -r kill "-$1" 2>/dev/null || true; }
trap 'signal_all TERM' TERM INT HUP

pids=()
for ((rank = 0; rank < count; rank++)); do
  gpus=$(gpu_share $rank "$count")
  process=(env)
  ((count == 1)) || process+=(
    "GESTURE_JAX_COORDINATOR=127.0.0.1:$port" "GESTURE_JAX_PROCESSES=$count" "GESTURE_JAX_PROCESS_ID=$rank"
    ${gpus:+"GESTURE_JAX_LOCAL_DEVICES=$gpus"}
  )
  process+=("$ROOT/launch/job.sh" "$@")
  if [[ $dry_run ]]; then
    echo "$(quote "${process[@]}") &"
  else
    "${process[@]}" &
    pids+=($!)
  fi
done

# The first failure decides the exit code. The others get ten seconds, since they may be waiting for it.
status=0 deadline=
while ((${#pids[@]})); do
  sleep 0.1 || true
  for rank in "${!pids[@]}"; do
    kill -0 "${pids[rank]}" 2>/dev/null && continue
    code=0
    wait "${pids[rank]}" || code=$?
    unset 'pids[rank]'
    [[ $deadline || $code == 0 ]] && continue
    status=$code
    ((code == PREEMPTED)) || deadline=$((SECONDS + 10))
  done
  if [[ $deadline ]] && ((SECONDS >= deadline)); then signal_all KILL; fi
done
exit $status
