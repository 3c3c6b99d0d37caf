PYTHON ?= python3
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-pandas3 lint

demo: .venv/ready
	$(BIN)/kfs-train --example digits -k 20 -o runs/demo --overwrite
	$(BIN)/kfs-export runs/demo -o runs/demo/digits.onnx
	$(BIN)/kfs-predict runs/demo/digits.onnx models/format4/sample.csv

test: .venv/ready
	$(BIN)/pytest -n 2 --dist worksteal

# A plain install gets pandas 3, and the h5ad extra holds .venv at pandas 2.
test-pandas3: .venv/ready
	$(BIN)/pip install --quiet --upgrade --no-deps --target .venv/pandas3 "pandas>=3"
	PYTHONPATH=.venv/pandas3 $(BIN)/pytest -n 2 --dist worksteal -k "not h5ad and not learns_checks" \
		tests/intake tests/estimators tests/deploy/test_predictor.py

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/check_docstrings.py

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
