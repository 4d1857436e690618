#!/usr/bin/env bash
# What tpu.sh runs on each worker. The run is detached, so it outlives a lost connection.
#
#   tpu_worker.sh run ATTEMPT ARGS... | stop | expendable ARGS...
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
cd "$ROOT"
state=$HOME/gesture_jax # the stem of the files that describe the run; its .lock is held while it lasts
STOPPED=130 # unlike a preemption, this is no reason to start again

busy() { ! flock -n "$state.lock" true; }

# Holds the lock, which it inherits as file 9, until the run has ended and its exit code is recorded.
keep() {
  local status=0
  GESTURE_JAX_COORDINATOR=auto launch/job.sh "$@" 9>&- &
  trap 'kill -TERM $! 2>/dev/null || true' TERM
  await $! || status=$?
  if [[ $status != 0 && -e $state.stop ]]; then status=$STOPPED; fi
  echo $status >"$state.status"
}

# gcloud repeats a command whose connection drops, so the same ATTEMPT never starts a second run.
follow() {
  local attempt=$1 shown
  shift
  touch "$state".{log,attempt}
  shown=$(wc -c <"$state.log")
  if busy; then
    if [[ $(<"$state.args") != "$(quote "$@")" ]]; then
      say "error: This TPU is running something else: $(<"$state.args")"
      exit "$OCCUPIED"
    fi
  elif [[ $(<"$state.attempt") != "$attempt" ]]; then
    rm -f "$state".{status,stop}
    quote "$@" >"$state.args"
    {
      flock 9
      setsid launch/tpu_worker.sh keep "$@" </dev/null >>"$state.log" 2>&1 &
      echo $! >"$state.pid"
    } 9>"$state.lock"
  fi
  echo "$attempt" >"$state.attempt"
  tail -c "+$((shown + 1))" -f -s 0.2 "--pid=$(<"$state.pid")" "$state.log" &
  flock "$state.lock" true
  sleep 0.3
  kill $! 2>/dev/null || true
  [[ -s $state.status ]] || exit "$PREEMPTED" # the worker has restarted
  exit "$(<"$state.status")"
}

stop() {
  busy || return 0
  touch "$state.stop"
  kill -TERM "$(<"$state.pid")"
  flock "$state.lock" true
}

# Fails, and says why, if deleting this worker would end a run or lose the work directory in ARGS.
expendable() {
  local word previous='' workdir=''
  ! busy || die "A run is still going on."
  for word; do
    [[ $previous != --workdir && $word != --workdir=* ]] || workdir=${word#--workdir=}
    previous=$word
  done
  [[ -e $workdir ]] || return 0
  if [[ $(stat -Lc %d "$workdir") == "$(stat -Lc %d "$HOME")" || $(stat -fc %T "$workdir") == tmpfs ]]; then
    die "$workdir is on the TPU's own disk. Copy it from there first."
  fi
}

case $1 in
  run) follow "${@:2}" ;;
  keep | stop | expendable) "$@" ;;
esac
