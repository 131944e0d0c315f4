BIN := .venv/bin
# The packages that two formats are compared with. They run without their dependencies, which are large.
MAKERS := decider-ai==1.10.0 gliclass==0.1.21
# Many tests use one core alone, so two workers of one thread each finish sooner than one of two.
# Dozens start a process, which takes three times as long where Python may not keep its bytecode.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

.PHONY: install serve lint test test-full

install: .venv/installed

# The script reads PYTHON and TORCH_INDEX, as in: make serve PYTHON=python3.12
.venv/runnable: pyproject.toml constraints.txt
	@sh scripts/install.sh pandas,parquet
	@touch $@

# With the tools for development as well.
.venv/installed: pyproject.toml constraints.txt
	@sh scripts/install.sh dev
	@touch $@ .venv/runnable

# Flags go in ARGS: make serve ARGS='--port 8000'
serve: .venv/runnable
	$(BIN)/serve-head $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	$(PYTEST)

test-full: install
	sh scripts/install.sh full,ray
	$(BIN)/python -m pip install --no-compile --no-deps $(MAKERS)
	$(PYTEST) -m full
