# Each target sets up what it needs. A machine needs only Python 3.11 or later, and make.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
LOWEST := .venv-lowest

export DO_NOT_TRACK := 1
export PREFECT_SERVER_ANALYTICS_ENABLED := false
export GX_ANALYTICS_ENABLED := false

.PHONY: demo install test test-long test-lowest lint docs faults bench

demo: $(UV)
	$(UV) sync --quiet --locked --inexact --no-dev --extra demo --python $(PYTHON)
	$(BIN)/trueband demo demo

install: $(UV)
	$(UV) sync --quiet --locked --inexact --python $(PYTHON)

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

test-long: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal -m long

# The main job, and each kind of source, on the lowest versions that pyproject.toml allows.
# Most of the environment is never imported, so it is not compiled.
test-lowest: $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(LOWEST)
	$(UV) pip compile --quiet --python $(LOWEST) --resolution lowest-direct pyproject.toml \
		--extra dask --extra demo --extra postgres --extra s3 -o $(LOWEST)/lowest.txt
	$(UV) pip install --quiet --python $(LOWEST) --no-compile-bytecode --editable . \
		-r $(LOWEST)/lowest.txt pytest openpyxl polars "moto[s3]" flask flask-cors
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/numba \
		$(LOWEST)/bin/pytest -q --tb=short -m "" tests/test_main_job.py \
		tests/inputs/test_sources.py::test_s3 \
		tests/inputs/test_database.py::test_csv_parquet_excel_and_postgres_give_the_same_bands

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/zensical build --clean --strict

faults: install
	OMP_NUM_THREADS=1 KILLS=200 $(BIN)/pytest -n 2 -m "not deep" tests/faults

bench: install
	$(BIN)/python -m benchmarks.speed $(DATA)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv==0.14.0

include deep.mk
