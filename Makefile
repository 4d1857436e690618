# The first of these that is Python 3.11 or newer; `make PYTHON=...` picks another.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin

.PHONY: install quickstart test lint

install: .venv/installed

.venv/installed: pyproject.toml requirements.txt
	$(if $(PYTHON),,$(error Python 3.11 or newer is needed, and none was found on PATH))
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/python -m gesture_jax.main --config configs/quickstart.py --workdir runs/quickstart

test: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck --external-sources --source-path=SCRIPTDIR .ci/run $(wildcard launch/*.sh benchmarks/*.sh)
