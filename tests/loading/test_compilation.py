import itertools
import pickle

import numpy as np
import pytest
from qiskit.quantum_info import Statevector

from pl_qtsne import States, datasets
from pl_qtsne.born import random_mps
from pl_qtsne.loading.compilation import compilations, compile_states
from pl_qtsne.measure.distances import exact_fidelities


def qiskit_fidelities(loaded, vectors):
    """Also checks the count of two-qubit gates, and that they join neighbours on the chain."""
    sites, found = np.argsort(loaded.wire_order), []
    for circuit, vector in zip(loaded.to_qiskit(), vectors, strict=True):
        pairs = [[circuit.find_bit(q).index for q in step.qubits] for step in circuit.data]
        gaps = [abs(sites[pair[0]] - sites[pair[1]]) for pair in pairs if len(pair) > 1]
        assert gaps == [1] * loaded.n_two_qubit_gates
        found.append(abs(np.vdot(vector, Statevector(circuit).reverse_qargs().data)) ** 2)
    return np.array(found)


def shuffled(vectors, seed):
    n = vectors.shape[1].bit_length() - 1
    order = np.random.default_rng(seed).permutation(n)
    return vectors.reshape(-1, *[2] * n).transpose(0, *1 + order).reshape(len(vectors), -1)


def random_vectors(n_states, n_qubits, dtype=complex, seed=0):
    values = np.random.default_rng(seed).normal(size=(n_states, 2 << n_qubits))
    vectors = values.view(dtype)[:, : 2**n_qubits]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("n_qubits", [1, 2, 3, 4, 5])
def test_small_states_reach_the_fidelity(n_qubits, dtype):
    vectors = random_vectors(3, n_qubits, dtype)
    loaded = compile_states(States.from_vectors(vectors), 0.999)
    assert loaded.fidelities.min() >= 0.999
    assert qiskit_fidelities(loaded, vectors) == pytest.approx(loaded.fidelities, abs=1e-6)
    assert ("rz" in loaded.to_qiskit()[0].count_ops()) == (dtype is complex)


def test_compilations_rise_from_the_product_state():
    vectors = shuffled(datasets.xxz_chain(7, [0.0, 1.0, 2.0])[0].vectors, seed=0)
    order = np.argsort(np.random.default_rng(0).permutation(7))
    found = list(itertools.islice(compilations(States.from_vectors(vectors), order), 7))
    counts = [loaded.n_two_qubit_gates for loaded in found]
    assert counts[0] == 0 and 0 < np.diff(counts).min() < 12
    assert np.diff([np.log(loaded.fidelities).mean() for loaded in found]).min() > 0
    assert found[-1].fidelities.min() > 0.98
    for loaded in found:
        assert qiskit_fidelities(loaded, vectors) == pytest.approx(loaded.fidelities, abs=1e-6)


def test_the_result_is_a_set_of_states():
    states = States.from_mps([random_mps(5, 2, seed).cores for seed in range(4)])
    loaded = pickle.loads(pickle.dumps(compile_states(states, 0.9999)))
    assert exact_fidelities(loaded, "infidelity").whole(None) == pytest.approx(
        states.overlaps().whole(None), abs=0.02
    )
    part = loaded[[3, 1]]
    assert part.fidelities.tolist() == loaded.fidelities[[3, 1]].tolist()
    assert part.wire_order.tolist() == loaded.wire_order.tolist()
    assert part.to_qiskit()[0] == loaded.to_qiskit()[3]
