PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench quality docs smoke-installed smoke-arm64

demo: .venv/has-segments
	$(BIN)/howfar link examples/members.csv examples/donors.csv
	$(BIN)/howfar nearest examples/customers.csv --rows C01 -k 3 --show left
	$(BIN)/howfar nearest examples/towns.csv examples/clinics.csv --where open=yes -k 1
	$(BIN)/howfar match examples/districts.csv examples/hospitals.csv --where status=open --demand patients --capacity beds
	$(BIN)/howfar exam examples/class.csv --key examples/class_key.csv --top 3
	$(BIN)/howfar pairs examples/programs --ignore examples/starter.py --top 2
	$(BIN)/howfar index examples/essays --stem english -o .venv/essays.npz
	$(BIN)/howfar search .venv/essays.npz river pollution -k 2
	$(BIN)/howfar screen examples/customers.csv --by left
	$(BIN)/howfar segments examples/customers.csv -k 3 --show left -o .venv/segments.csv
	$(BIN)/howfar matrix examples/birds.csv --by species --columns wing_mm,beak_mm

test: .venv/has-test
	$(BIN)/pytest -q -n 2 --dist loadgroup

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	missed=0; for part in benchmarks benchmarks.layouts benchmarks.first_use; do \
		$(BIN)/python -m $$part $(ONLY) || missed=1; done; exit $$missed

quality: .venv/has-bench
	$(BIN)/python -m benchmarks.quality $(DATA) $(ONLY)

docs: .venv/has-test
	$(BIN)/python docs/write_reference.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

smoke-installed:
	PYTHON=$(PYTHON) tests/installed.sh

smoke-arm64:
	tests/on_arm64.sh
