#!/usr/bin/env bash
# Installs the checkout into its .venv, on a TPU's worker or in the image. All hosts of a job get the Python
# of .python-version, which uv fetches if need be, and the packages of constraints.txt.
#
#   launch/install.sh EXTRA[,EXTRA...]
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
cd "$ROOT"

uv=$HOME/.uv/bin/uv
[[ -x $uv ]] || python3 -m pip install --quiet --constraint constraints.txt --target "$HOME/.uv" uv
[[ -x .venv/bin/python$PYTHON_RELEASE ]] || "$uv" venv --quiet --clear --python "$PYTHON_RELEASE" .venv
"$uv" pip install --quiet --python .venv/bin/python --constraint constraints.txt --compile-bytecode --editable ".[$1]"
