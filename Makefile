PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test slow-test install

demo: install
	$(BIN)/pl-qtsne embed iris --out out/demo --seed 0 --overwrite

test: demo
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest -q

slow-test: install
	$(BIN)/pytest -q -m slow

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[qiskit,dev]"
	touch $@
