PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-extended lint benchmarks

demo: $(VENV)/.installed
	$(BIN)/physid demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m 'not extended'

test-extended: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m extended

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.installed-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/kernels.py
	$(BIN)/python benchmarks/jobs.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
