"""Checks that public calls import Qiskit and IBM's client by their top modules first.

Python locks a submodule before its package. So if one thread enters a package with circular imports
by a submodule, and another by its top, one of them gets a half-made module. This is a program of
its own, since each call must be the first to import them.
"""

import multiprocessing
import sys
import tempfile
import warnings
from importlib import _bootstrap
from pathlib import Path

import numpy as np
import pennylane as qp

from pl_qtsne import QuantumTSNE, States, compile_states, read_data

PACKAGES = "qiskit", "qiskit_aer", "qiskit_ibm_runtime"
entered = {}


class Watcher:
    def find_spec(self, name, path, target=None):
        if name in PACKAGES:
            entered[name] = [key for key in _bootstrap._module_locks if key.startswith(name + ".")]


def fit(device):
    rows = np.random.default_rng(0).normal(size=(4, 2))
    QuantumTSNE(device=device, shots=16, n_layers=1, max_iter=0, verbose=False).fit(rows)


def qasm(header):
    with tempfile.TemporaryDirectory() as folder:
        for k in range(3):
            Path(folder, f"{k}.qasm").write_text(f"{header} qreg q[1]; ry({k}) q[0];")
        read_data(folder)


def to_qiskit(_):
    compile_states(States.from_vectors(np.eye(4))).to_qiskit()


def device(backend):
    qp.device("qtsne.qiskit", wires=2, backend=backend)


def run(call, argument):
    call(argument)
    return entered


CALLS = [
    *((fit, name) for name in ("fake_manila", "qiskit.aer", "fake_ion")),
    *((device, name) for name in ("aer", "fake_manila")),
    (qasm, 'OPENQASM 2.0; include "qelib1.inc";'),
    (qasm, 'OPENQASM 3.0; include "stdgates.inc";'),
    (to_qiskit, None),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.meta_path.insert(0, Watcher())
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        found = pool.starmap(run, CALLS, chunksize=1)
    wrong = [
        (call.__name__, argument, packages)
        for (call, argument), packages in zip(CALLS, found, strict=True)
        if "qiskit" not in packages or any(packages.values())
    ]
    assert not wrong, wrong
