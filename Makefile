PYTHON ?= python3
BIN := .venv/bin
# The tests run side by side, so that further threads would only wait for each other.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST := pytest -q -n auto --maxprocesses 4 --dist worksteal
NEWEST ?= .venv/newest
# Everything that reaches Qiskit, Aer or IBM's client.
QISKIT_TESTS := tests/backends tests/service tests/plugins/test_qiskit_*.py \
	tests/execution/test_qiskit_*.py tests/execution/test_packed_runs.py \
	tests/report/test_chip_plot.py tests/states

# uv makes the further environments from one set of downloads. It reads none of pip's settings.
ifdef PIP_FIND_LINKS
export UV_FIND_LINKS ?= $(PIP_FIND_LINKS)
endif

.PHONY: demo test slow-test newest-test install

demo: install
	$(BIN)/pl-qtsne embed iris --out out/demo --seed 0 --overwrite

test: demo
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(ONE_THREAD) $(BIN)/$(PYTEST)

slow-test: install
	$(ONE_THREAD) $(BIN)/$(PYTEST) -m slow

# pennylane-qiskit pins an old Qiskit, so the newest gets a second environment without it.
newest-test: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(NEWEST)
	grep -viE '^(qiskit|ibm-)' constraints.txt > $(NEWEST)/constraints.txt
	$(BIN)/uv pip install --quiet --python $(NEWEST) --upgrade -c $(NEWEST)/constraints.txt \
		-e ".[dev]" "qiskit>=2.6" "qiskit-aer>=0.18" "qiskit-ibm-runtime>=0.52"
	$(BIN)/uv pip list --quiet --python $(NEWEST) | grep -i qiskit
	$(ONE_THREAD) $(NEWEST)/bin/$(PYTEST) $(QISKIT_TESTS)
	$(ONE_THREAD) $(NEWEST)/bin/$(PYTEST) -m slow tests/plugins/test_qiskit_device.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) -c constraints.txt -e ".[qiskit,dev]"
	touch $@
