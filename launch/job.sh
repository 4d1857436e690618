#!/usr/bin/env bash
# Runs one experiment with the checkout's environment, from any folder: launch/job.sh --config C --workdir W
# A scheduler may start it again with the same arguments, and it resumes. PYTHON names another interpreter.
set -euo pipefail
exec "${PYTHON:-$(dirname "$0")/../.venv/bin/python}" -m gesture_jax.main "$@"
