"""States on `fake_fez` within a QPU minute: vectors that it loads, and circuits measured once."""

import warnings

import numpy as np
from qiskit import QuantumCircuit
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier
from timing import print_header, print_row

from pl_qtsne import QuantumTSNE, States, datasets, find_phases
from pl_qtsne.errors import MapWarning


def families():
    """Ground states and their phases. Those of the cluster-Ising chain come from `find_phases`."""
    for n_qubits in (7, 12):
        states, fields = datasets.cluster_ising_chain(n_qubits, random_state=4)
        yield f"cluster-Ising, {n_qubits} qubits", states, find_phases(states, fields, 3).labels
    anisotropies = np.random.default_rng(4).uniform(-0.9, 3, 300)
    yield "XXZ, 10 qubits", datasets.xxz_chain(10, anisotropies)[0], anisotropies > 1


def vectors():
    """200 states train, and the other 100 are placed."""
    losses = "CZs", "Fidelity", "Left by noise"
    print_header("States", "Phase accuracy: simulator", "On the chip", *losses, "QPU seconds")
    for name, states, phases in families():
        model = QuantumTSNE(random_state=0, verbose=False).fit(states[:200])
        judge, scores = KNeighborsClassifier().fit(model.embedding_, phases[:200]), []
        for device in ({}, {"device": "fake_fez", "budget": 60}):
            placed = model.set_params(**device).transform(states[200:])
            scores.append(f"{judge.score(placed, phases[200:]):.2f}")
        n_gates, fidelity, _, noise = model.loading_
        seconds = f"{model.spent_.qpu_seconds:.0f}"
        print_row([name, *scores, n_gates, f"{fidelity:.3f}", f"{noise:.2f}", seconds])


def circuits(n_qubits=100):
    quenches = []
    for coupling, field in np.random.default_rng(4).uniform(0.1, 1, (100, 2)):
        quenches.append(circuit := QuantumCircuit(n_qubits))
        for _ in range(2):
            circuit.rx(field, range(n_qubits))
            for k in [*range(0, n_qubits - 1, 2), *range(1, n_qubits - 1, 2)]:
                circuit.rzz(coupling, k, k + 1)
    states = States.from_qiskit(quenches)
    singles = [((k, pauli),) for k in range(n_qubits) for pauli in "XYZ"]
    pairs = [((k, a), (k + 1, b)) for k in range(n_qubits - 1) for a in "XYZ" for b in "XYZ"]
    exact = states.expectations(singles + pairs).means
    model = QuantumTSNE(device="fake_fez", budget=60, random_state=0, verbose=False).fit(states)
    score, usage = trustworthiness(exact, model.embedding_), model.usage_
    print_header("Two Trotter steps", "Trustworthiness by exact correlators", "Jobs", "QPU seconds")
    name = f"100 circuits of {n_qubits} qubits"
    print_row([name, f"{score:.3f}", usage.jobs, f"{usage.qpu_seconds:.0f}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore", MapWarning)
    vectors()
    circuits()
