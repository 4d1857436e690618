# What the launch scripts share. They need bash 4.4 or newer.
# shellcheck shell=bash disable=SC2034  # the variables are for those scripts

ROOT=$(CDPATH='' cd -- "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PREEMPTED=75 # the exit code of a run that has saved and can resume
OCCUPIED=69  # of a TPU's worker that is running something else
dry_run=
PYTHON_RELEASE=$(<"$ROOT/.python-version")

# Once its terminal or pipe has closed, a script goes on in silence: it may have a job to end or a TPU to delete.
say() { (printf '%s\n' "$*" >&2) || exec >/dev/null 2>&1; }

die() {
  say "error: $*"
  exit 2
}

# Sets PYTHON, unless the user has: the checkout's environment, or else the Python of .python-version on the PATH.
find_python() {
  [[ -z ${PYTHON:-} ]] || return 0
  PYTHON=$ROOT/.venv/bin/python
  [[ -x $PYTHON ]] || PYTHON=$(command -v "python$PYTHON_RELEASE") ||
    die "There is no $ROOT/.venv and no python$PYTHON_RELEASE. Run make install, or set PYTHON to your interpreter."
}

# Prints the comment at the top of the script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# Prints its arguments so that any POSIX shell reads them back unchanged.
quote() {
  local word words=() apostrophe="'\\''" LC_ALL=C
  for word; do
    [[ $word =~ ^[A-Za-z0-9_@%+=:,./-]+$ ]] || word="'${word//\'/"$apostrophe"}'"
    words+=("$word")
  done
  printf '%s\n' "${words[*]}"
}

# Runs a command; in a dry run, prints it.
run() {
  if [[ $dry_run ]]; then quote "$@"; else "$@"; fi
}

# Whether the results go to a bucket: the --workdir, or any argument of a command that has none.
in_bucket() {
  if [[ " $*" == *" --workdir"* ]]; then [[ " $*" == *" --workdir"[\ =]gs://* ]]; else [[ $* == *gs://* ]]; fi
}

# Like `wait PID`, which a trapped signal would cut short.
await() {
  while kill -0 "$1" 2>/dev/null; do wait "$1" || true; done
  wait "$1"
}

# Prints which GPUs, counted among the visible ones, go to process $1 of the $2 on this machine.
gpu_share() {
  local rank=$1 count=$2 gpus=0 visible
  if ((count == 1)) || [[ ${JAX_PLATFORMS:-} == cpu || ${CUDA_VISIBLE_DEVICES:-} == -1 ]]; then
    return
  elif [[ -v CUDA_VISIBLE_DEVICES ]]; then
    IFS=, read -ra visible <<<"$CUDA_VISIBLE_DEVICES"
    gpus=${#visible[@]}
  elif command -v nvidia-smi >/dev/null; then
    gpus=$(nvidia-smi -L | grep -c '^GPU' || true)
  fi
  ((gpus % count == 0)) ||
    die "$count processes cannot share $gpus GPU(s) evenly. Set CUDA_VISIBLE_DEVICES, or JAX_PLATFORMS=cpu."
  seq -s, $((rank * gpus / count)) $(((rank + 1) * gpus / count - 1))
}
