PYTHON ?= python3
BIN := .venv/bin
# The tests run side by side, so that further threads would only wait for each other.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST := pytest -q -n auto --maxprocesses 4 --dist worksteal
PEERS ?= .venv/peers
SECOND ?= .venv/vendors
VENDORS := pennylane-qiskit==0.45.0 amazon-braket-pennylane-plugin==1.36.1 qiskit-aqt-provider==2.0.1
# All that needs those packages or IBM's old client, and all that names a device of pennylane-qiskit.
VENDOR_TESTS := tests/vendors/test_packages.py tests/execution/test_stock_traps.py
STOCK_TESTS := tests/execution/test_runners.py tests/measure/test_fidelity.py tests/test_estimator.py \
	tests/training/test_planning.py -k "aer or stock_device or sampling_device"

# uv makes the further environments from one set of downloads. It reads none of pip's settings.
ifdef PIP_FIND_LINKS
export UV_FIND_LINKS ?= $(PIP_FIND_LINKS)
endif

.PHONY: demo test slow-test vendors-install vendors-test benchmarks install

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

# These packages pin an old Qiskit, cloudpickle and joblib, so they get a second environment.
vendors-install: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(SECOND)
	grep -viE '^(qiskit|ibm-|cloudpickle|joblib)' constraints.txt > $(SECOND)/constraints.txt
	$(BIN)/uv pip install --quiet --python $(SECOND) -c $(SECOND)/constraints.txt \
		-e ".[qiskit]" $(VENDORS) hypothesis pytest pytest-xdist

# The imports fail where the tests would skip.
vendors-test: vendors-install
	$(SECOND)/bin/python -c "import braket.pennylane_plugin, pennylane_qiskit, qiskit_aqt_provider"
	$(ONE_THREAD) $(SECOND)/bin/$(PYTEST) -m "" $(VENDOR_TESTS)
	$(ONE_THREAD) $(SECOND)/bin/$(PYTEST) -m "" $(STOCK_TESTS)
	$(ONE_THREAD) $(SECOND)/bin/$(PYTEST) tests/service

# The peers pin other versions, so each kind gets an environment of its own.
benchmarks: install
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[benchmarks]"
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(PEERS)/simulators
	$(BIN)/uv pip install --quiet --python $(PEERS)/simulators tensorcircuit-ng jax qulacs threadpoolctl
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(PEERS)/loading
	$(BIN)/uv pip install --quiet --python $(PEERS)/loading mps-to-circuit "qiskit-addon-aqc-tensor[quimb-jax]"
	$(BIN)/python benchmarks/run_all.py --peers $(PEERS) $(if $(DATA),--data $(DATA)) $(ONLY)

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) -c constraints.txt -e ".[dev]"
	touch $@
