PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench docs smoke-arm64

demo: .venv/has-segments
	$(BIN)/howfar nearest examples/towns.csv examples/clinics.csv --where open=yes -k 2
	$(BIN)/howfar exam examples/class.csv --key examples/class_key.csv --top 3
	$(BIN)/howfar pairs examples/programs --ignore examples/starter.py --top 2
	$(BIN)/howfar match examples/invoices.csv examples/stock.csv --text item,maker --at-least 0.3
	$(BIN)/howfar compare examples/customers.csv --rows C01 C04
	$(BIN)/howfar screen examples/customers.csv --by left
	$(BIN)/howfar compare examples/customers.csv --by left --shuffles 199
	$(BIN)/howfar segments examples/customers.csv -k 3 --show left -o .venv/segments.csv
	$(BIN)/howfar index examples/essays --stem english -o .venv/essays.npz
	$(BIN)/howfar search .venv/essays.npz river pollution -k 2

test: .venv/has-test
	$(BIN)/pytest -q -n 2 --dist loadgroup

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ONLY)
	$(BIN)/python -m benchmarks.layouts $(ONLY)
	$(BIN)/python -m benchmarks.first_use $(ONLY)

docs: .venv/has-test
	$(BIN)/python docs/write_measures.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

smoke-arm64:
	tests/on_arm64.sh
