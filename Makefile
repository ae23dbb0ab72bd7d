# Each target sets up what it needs. A machine needs only Python 3.11 or later, and make.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

export DO_NOT_TRACK := 1
export PREFECT_SERVER_ANALYTICS_ENABLED := false
export GX_ANALYTICS_ENABLED := false

.PHONY: demo install test test-long lint faults bench

demo: $(UV)
	$(UV) sync --quiet --locked --inexact --no-dev --extra demo --python $(PYTHON)
	$(BIN)/trueband demo demo

install: $(UV)
	$(UV) sync --quiet --locked --inexact --python $(PYTHON)

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

test-long: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal -m long

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: install
	OMP_NUM_THREADS=1 KILLS=200 $(BIN)/pytest -n 2 -m "not deep" tests/faults

bench: install
	$(BIN)/python -m benchmarks.speed $(DATA)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv==0.14.0

include deep.mk
