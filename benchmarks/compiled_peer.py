"""The cases of `compiled.py`. Run as a script, it times TensorCircuit-NG on them, as JSON lines."""

import json
import time
from itertools import combinations
from typing import NamedTuple

import numpy as np
from timing import median_seconds

LAYERS = 3


class Case(NamedTuple):
    kind: str
    n_qubits: int
    n_rows: int  # for a kernel, pairs of points


CASES = [
    Case("classifier", 4, 128),
    Case("classifier", 6, 1000),
    Case("kernel", 4, 2500),
    Case("kernel", 6, 10000),
]


def inputs(case):
    """Rows, labels and weights for a classifier, and the two points of each pair for a kernel."""
    rng, (kind, n_qubits, n_rows) = np.random.default_rng(0), case
    if kind == "kernel":
        points = rng.uniform(-1, 1, (round(n_rows**0.5), n_qubits))
        return points.repeat(len(points), axis=0), np.tile(points, (len(points), 1))
    x = rng.uniform(-1, 1, (n_rows, n_qubits))
    return x, np.sign(x[:, 0] * x[:, 1]), rng.uniform(0, 2 * np.pi, (LAYERS, n_qubits, 3))


def main():
    import jax
    import tensorcircuit as tc

    jax.config.update("jax_enable_x64", True)
    tc.set_backend("jax")
    tc.set_dtype("complex128")

    def score(row, weights):
        circuit, n = tc.Circuit(len(row)), len(row)
        for wire in range(n):
            circuit.rx(wire, theta=row[wire])
        for layer in weights:
            for wire in range(n):
                for k, gate in enumerate((circuit.rz, circuit.ry, circuit.rz)):
                    gate(wire, theta=layer[wire, k])
            for wire in range(n):
                circuit.cnot(wire, (wire + 1) % n)
        return circuit.expectation_ps(z=[0]).real

    def loss(x, labels, weights):
        return ((jax.vmap(score, (0, None))(x, weights) - labels) ** 2).mean()

    def overlap(first, second):
        circuit, wires = tc.Circuit(len(first)), range(len(first))
        for wire in wires:
            circuit.h(wire)
            circuit.rz(wire, theta=first[wire])
        for row, sign in ((first, 1), (second, -1)):
            for a, b in combinations(wires, 2):
                circuit.rzz(a, b, theta=sign * row[a] * row[b])
        for wire in wires:
            circuit.rz(wire, theta=-second[wire])
            circuit.h(wire)
        return abs(circuit.state()[0]) ** 2

    for case in CASES:
        function = jax.jit(jax.vmap(overlap) if case.kind == "kernel" else jax.grad(loss, 2))
        arrays, start = [*map(jax.numpy.array, inputs(case))], time.perf_counter()

        def task(function=function, arrays=arrays):
            return np.asarray(function(*arrays))

        result, first = task().tolist(), time.perf_counter() - start
        print(json.dumps({"result": result, "first": first, "later": median_seconds(task, 0.2)}))


if __name__ == "__main__":
    main()
