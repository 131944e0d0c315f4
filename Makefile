PYTHON ?= python3
BIN := .venv/bin

.PHONY: install serve lint test test-full

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

# Flags go in ARGS: make serve ARGS='--port 8000'
serve: install
	$(BIN)/serve-head $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	$(BIN)/pytest

test-full: install
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[full,ray]'
	$(BIN)/pytest -m full
