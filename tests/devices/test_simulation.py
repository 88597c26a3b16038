import numpy as np
import pennylane as qp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.cpu import threads
from pl_qtsne.devices.simulator import simulation
from pl_qtsne.devices.simulator.simulation import Simulation
from pl_qtsne.errors import TooLargeError


@pytest.mark.parametrize(
    "limits", [{}, {"_KEPT_BYTES": 0}, {"_MAX_WIRES_IN_LANES": 0}], ids=["kept", "redone", "scalar"]
)
@given(data=st.data(), n_rows=st.integers(3, 19), prepared=st.booleans())
def test_words_and_gradients_equal_default_qubit(
    random_structures, reference_qnode, limits, data, n_rows, prepared
):
    structure, n_slots, rng = data.draw(random_structures)
    n_shared = rng.integers(n_slots)
    shared, varying = rng.normal(0, 3, n_shared), rng.normal(0, 3, (n_rows, n_slots - n_shared))
    amplitudes = rng.normal(size=(n_rows, 2 << structure.n_wires)).view(complex)
    amplitudes = amplitudes / np.linalg.norm(amplitudes, axis=1)[:, None] if prepared else None
    batch = Batch(structure, shared, varying, amplitudes)
    cotangents = rng.normal(size=(n_rows, len(structure.words)))

    circuit = reference_qnode(structure, amplitudes)
    expected = np.transpose(circuit(batch.table().T))
    slopes = qp.grad(lambda table: qp.math.sum(qp.math.stack(circuit(table.T)) * cotangents.T))(
        qp.numpy.array(batch.table())
    )

    with pytest.MonkeyPatch.context() as patch:
        for name, limit in limits.items():
            patch.setattr(simulation, name, limit)
        run = Simulation(batch, differentiable=True)
    np.testing.assert_allclose(run.values, expected, rtol=0, atol=1e-10)
    for _ in range(2):  # a second pull-back finds the states undone by the first
        gradient = run.gradient(cotangents)
        np.testing.assert_allclose(gradient.shared, slopes[:, :n_shared].sum(axis=0), atol=1e-10)
        np.testing.assert_allclose(gradient.varying, slopes[:, n_shared:], atol=1e-10)


def test_results_do_not_depend_on_the_thread_count(monkeypatch):
    gates = [Gate("RY", (w,), 7 + w) for w in range(8)] + [
        Gate("CRX", (w, w + 1), w) for w in range(7)
    ]
    rng = np.random.default_rng(0)
    structure = Structure(8, tuple(gates), (((7, "Z"),),))
    batch = Batch(structure, rng.normal(size=7), rng.normal(size=(5001, 8)))
    results = []
    for limit in (1, 3):
        monkeypatch.setattr(threads, "thread_limit", lambda limit=limit: limit)
        run = Simulation(batch, differentiable=True)
        results.append([run.values, *run.gradient(np.ones((5001, 1)))[:2]])
    np.testing.assert_equal(*results)


def test_only_the_light_cone_of_a_wide_circuit_is_simulated():
    gates = tuple(Gate("RY", (wire,), wire) for wire in range(60))
    angles = np.linspace(0, 3, 120).reshape(2, 60)
    narrow = Batch(Structure(60, gates, (((41, "X"),),)), np.zeros(0), angles)
    np.testing.assert_allclose(Simulation(narrow).values[:, 0], np.sin(angles[:, 41]))
    with pytest.raises(TooLargeError, match="60 qubits"):
        Simulation(Batch(Structure(60, gates), np.zeros(0), angles))
