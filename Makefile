PYTHON ?= python3
BIN := .venv/bin
PYTEST := pytest -q -n auto --maxprocesses 4 --dist worksteal
NEWEST ?= .venv/newest
# Everything that reaches Qiskit, Aer or IBM's client.
QISKIT_TESTS := tests/hardware tests/service tests/devices/test_qiskit_*.py \
	tests/report/test_chip_plot.py tests/states

.PHONY: demo test slow-test newest-test install

demo: install
	$(BIN)/pl-qtsne embed iris --out out/demo --seed 0 --overwrite

test: demo
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/$(PYTEST)

slow-test: install
	$(BIN)/$(PYTEST) -m slow

# pennylane-qiskit pins an old Qiskit, so the newest gets a second environment without it.
newest-test:
	$(PYTHON) -m venv $(NEWEST)
	grep -viE '^(qiskit|ibm-)' constraints.txt > $(NEWEST)/constraints.txt
	$(NEWEST)/bin/python -m pip install --quiet --no-compile --upgrade -c $(NEWEST)/constraints.txt \
		-e ".[dev]" "qiskit>=2.6" "qiskit-aer>=0.18" "qiskit-ibm-runtime>=0.52"
	$(NEWEST)/bin/python -m pip list | grep -i qiskit
	$(NEWEST)/bin/$(PYTEST) $(QISKIT_TESTS)
	$(NEWEST)/bin/$(PYTEST) -m slow tests/devices/test_qiskit_device.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[qiskit,dev]"
	touch $@
