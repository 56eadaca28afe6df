PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-deploy test-versions lint pin

demo: .venv/.ready
	$(BIN)/dask-rrelu demo

test: .venv/.ready
	$(BIN)/pytest

test-deploy: .venv/.ready
	deploy/tests/run

test-versions:
	.ci/versions newest
	.ci/versions lowest

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Pin the versions that are installed now.
pin:
	$(BIN)/pip freeze --exclude-editable --exclude uv > constraints.txt

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
