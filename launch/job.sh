#!/usr/bin/env bash
# Runs one process of an experiment with the checkout's environment, from any folder. Every wrapper ends here.
#
#   launch/job.sh [COMMAND] ARGS...
#
# COMMAND is main by default. Started again with the same arguments, it resumes.
# PYTHON names another interpreter.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

command=main
if [[ ${1:--} != -* ]]; then
  command=$1
  shift
fi
find_python
export PYTHONPATH=$ROOT${PYTHONPATH:+:$PYTHONPATH}
exec "$PYTHON" -m "gesture_jax.$command" "$@"
