PYTHON ?= python3
FAULTS ?= 500
SEED ?= 0
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-all lint bench chaos check-deploy pins

demo: $(READY)
	$(BIN)/livefit demo

# Thread pools only compete when the tests themselves fill the cores.
test: $(READY)
	POLARS_MAX_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadgroup -m 'not slow'

test-all: $(READY)
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

chaos: $(READY)
	$(BIN)/python -m tests.chaos --faults $(FAULTS) --seed $(SEED)

check-deploy:
	deploy/check.sh

# After changing the dependencies in pyproject.toml: install them, then record the versions.
pins:
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
