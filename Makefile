# Each target but gpu-check creates .venv and installs what it needs. ARGS goes to pytest or to the benchmark.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench accuracy gpu-check

demo: $(VENV)/.has-sbl
	mkdir -p demo
	$(BIN)/sbl estimate sample_data/signal.h5 -o demo/signal.sbl.h5 --plot demo/signal.png --force
	$(BIN)/sbl estimate sample_data/polar_motion.h5 -o demo/polar_motion.sbl.h5 --plot demo/polar_motion.png --force

test: $(VENV)/.has-test
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

accuracy: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

gpu-check: PYTHON = python3
gpu-check:
	$(PYTHON) -m benchmarks.gpu

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-sbl: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
