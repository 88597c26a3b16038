"""`compile_qnode` on a variational classifier and a quantum kernel, beside other simulators.

`python benchmarks/compiled.py [--peers PYTHON]`, where PYTHON has TensorCircuit-NG and JAX.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pennylane as qp
import torch
from compiled_peer import CASES, LAYERS, inputs
from timing import duration, median_seconds, print_header, print_row

from pl_qtsne.plugins.compiled.qnode import compile_qnode

DEVICES = ("qtsne.qubit", "lightning.qubit", "default.qubit")
LIGHTNING_ROWS = 16  # it runs row by row, so its time is proportional to them


def classifier(make_node, n_qubits, x, labels, weights):
    """The gradient of a squared error by the weights, under torch."""

    def circuit(x, weights):
        qp.AngleEmbedding(x, range(n_qubits))
        qp.StronglyEntanglingLayers(weights, range(n_qubits), ranges=[1] * LAYERS)
        return qp.expval(qp.Z(0))

    node, x, labels = make_node(circuit), torch.tensor(x), torch.tensor(labels)
    weights = torch.tensor(weights, requires_grad=True)
    return lambda: torch.autograd.grad((node(x, weights) - labels).square().mean(), weights)[0]


def kernel(make_node, n_qubits, first, second):
    """The overlaps of all pairs in one broadcast call, under NumPy."""

    def circuit(first, second):
        qp.IQPEmbedding(first, range(n_qubits))
        qp.adjoint(qp.IQPEmbedding)(second, range(n_qubits))
        return qp.probs(range(n_qubits))

    node = make_node(circuit)
    return lambda: node(first, second)[:, 0]


def task_on(device, case, compiled=False):
    def make_node(circuit):
        node = qp.QNode(circuit, qp.device(device, wires=case.n_qubits))
        return compile_qnode(node) if compiled else node

    return {"classifier": classifier, "kernel": kernel}[case.kind](
        make_node, case.n_qubits, *inputs(case)
    )


def require_agreement(found, case, name):
    expected = np.asarray(task_on("default.qubit", case)())
    # lightning.qubit hands torch its results in single precision.
    tolerance = (1e-4 if name == "lightning.qubit" else 1e-8) * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, 0, tolerance, err_msg=f"{name} {case}")


def tensorcircuit(python):
    """For each case, the peer's result and times, or nothing if it is not installed."""
    if subprocess.run([python, "-c", "import jax, tensorcircuit"], capture_output=True).returncode:
        print(f"Skipped TensorCircuit-NG: {python} cannot import jax and tensorcircuit.")
        return {}
    script = Path(__file__).with_name("compiled_peer.py")
    lines = subprocess.check_output([python, script], text=True).splitlines()[-len(CASES) :]
    return dict(zip(CASES, map(json.loads, lines), strict=True))


def main(peers):
    peer, first_calls = tensorcircuit(peers), []
    names = [f"`{device}`" for device in DEVICES]
    print_header("Job", "Qubits × rows", "`compile_qnode`", "TensorCircuit-NG", *names)
    for case in CASES:
        task_on("qtsne.qubit", case._replace(n_rows=4))()  # loads the kernels
        ours, start = task_on("default.qubit", case, compiled=True), time.perf_counter()
        ours()
        first = [duration(time.perf_counter() - start), "not run"]
        require_agreement(ours(), case, "compile_qnode")
        cells = [duration(median_seconds(ours, 0.2)), "not run"]
        if case in peer:
            require_agreement(peer[case]["result"], case, "TensorCircuit-NG")
            cells[1], first[1] = duration(peer[case]["later"]), duration(peer[case]["first"])
        for device in DEVICES:
            run = case._replace(n_rows=LIGHTNING_ROWS) if device == "lightning.qubit" else case
            task = task_on(device, run)
            require_agreement(task(), run, device)
            seconds = median_seconds(task, 0.2, is_warm=True) * case.n_rows / run.n_rows
            cells.append(duration(seconds) + "*" * (run != case))
        label = [case.kind, f"{case.n_qubits} × {case.n_rows:,}"]
        print_row([*label, *cells])
        first_calls.append([*label, *first])
    print_header("First call", "Qubits × rows", "`compile_qnode`", "TensorCircuit-NG")
    for row in first_calls:
        print_row(row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python with the other library")
    main(parser.parse_args().peers)
