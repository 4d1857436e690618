VERSION := $(shell cat .python-version)
BIN := .venv/bin
IS_RIGHT := -c 'import ensurepip, sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")' 2>/dev/null
# The first of these that has that version; `make PYTHON=...` picks another. With none, uv fetches one.
PYTHON ?= $(shell for python in python$(VERSION) python3 python; do $$python $(IS_RIGHT) && echo $$python && break; done)
UV := $(or $(shell command -v uv),build/uv/bin/uv)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install quickstart test lint venv

install: .venv/installed

.venv/installed: .python-version pyproject.toml requirements.txt constraints.txt
	@$(BIN)/python $(IS_RIGHT) && test -x $(BIN)/pip || $(MAKE) --no-print-directory venv
	$(INSTALL) --editable '.[dev,onnx]'
	$(INSTALL) --no-deps jax2onnx
	touch $@

# Replaces .venv, which may be of another Python.
venv: $(if $(PYTHON),,$(UV))
ifneq ($(PYTHON),)
	@$(PYTHON) $(IS_RIGHT) || { echo "$(PYTHON) is not Python $(VERSION), or lacks the venv module." >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
else
	$(UV) venv --clear --seed --python $(VERSION) .venv
endif

# From another folder, since in this one pyenv's python3 would ask for the version that is missing.
build/uv/bin/uv:
	cd / && python3 -m pip install --quiet --constraint "$(CURDIR)/constraints.txt" --target "$(CURDIR)/build/uv" uv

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
