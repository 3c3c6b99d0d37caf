PYTHON ?= python3
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint

demo: .venv/ready
	$(BIN)/kfs-train --example digits -k 20 -o runs/demo --overwrite
	$(BIN)/kfs-export runs/demo -o runs/demo/digits.onnx
	$(BIN)/kfs-predict runs/demo/digits.onnx models/format1/sample.csv

test: .venv/ready
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
