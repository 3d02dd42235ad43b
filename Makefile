PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-floors lint gpu-check

demo: .venv/installed
	$(BIN)/deceptray demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# Threads that spin while they wait would take the other worker's core.
test-slow: .venv/installed
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -m slow --numprocesses 2 --dist loadfile

# The same tests with the least version of each library that pyproject.toml allows.
test-floors: .venv-floors/installed
	OMP_NUM_THREADS=1 .venv-floors/bin/pytest --numprocesses 2 --dist loadfile

# It installs nothing, so that it needs no network: it takes .venv if that is there, and otherwise the Python at hand.
gpu-check:
	$(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# uv installs these, because pip's resolver tries old S3 clients for more than ten minutes.
.venv-floors/installed: pyproject.toml
	$(PYTHON) -m venv .venv-floors
	grep -o '"[a-z][^"]*>=[0-9.]*' pyproject.toml | sed 's/"//; s/\[.*\]//; s/>=/==/' > .venv-floors/floors.txt
	.venv-floors/bin/pip install --quiet uv
	.venv-floors/bin/uv pip install --quiet --python .venv-floors --constraint .venv-floors/floors.txt --editable ".[dev]"
	touch $@
