import numpy as np
import pennylane as qp
import pytest
import torch

from pl_qtsne import States
from pl_qtsne.circuits import paper_layer
from pl_qtsne.measure.mixed_circuits import MixedRunner
from pl_qtsne.nn import StateEmbedding
from pl_qtsne.nn.circuit_function import as_batch, expectations
from pl_qtsne.nn.mps_input import by_position

ONE_BASIS = [qp.Y(0) @ qp.Z(2), qp.X(1), qp.Y(0) @ qp.X(1) @ qp.Z(2) @ qp.X(3)]
TWO_BASES = [qp.X(0), qp.Z(0) @ qp.Y(1), qp.X(3)]


def matrices(n_qubits, ranks):
    rng = np.random.default_rng(0)
    factors = [rng.normal(size=(2**n_qubits, rank, 2)) @ [1, 1j] for rank in ranks]
    return np.array([a @ a.conj().T / np.vdot(a, a).real for a in factors])


def traces(layer, rhos):
    """Tr(U ρ U† O) for each state and readout, from PennyLane's matrices."""
    wires = range(layer.n_qubits)

    def circuit():
        for weights in layer.weights:
            paper_layer(weights, wires)

    unitary = qp.matrix(circuit, wire_order=wires)()
    readouts = np.array([qp.matrix(o, wire_order=wires) for o in layer.readouts.observables()])
    evolved = unitary @ torch.tensor(rhos) @ unitary.conj().T
    return torch.einsum("sij,wji->sw", evolved, torch.tensor(readouts + 0j)).real


@pytest.mark.parametrize(
    ("n_qubits", "ranks", "observables", "dtype", "takes_projectors"),
    [
        (5, [32, 7, 32] * 6, None, np.float64, True),
        (5, [32, 7, 32] * 6, None, np.float32, True),
        (4, [16, 3, 16] * 6, ONE_BASIS, np.float64, True),
        (4, [16, 3, 16] * 6, TWO_BASES, np.float64, False),
        (5, [3, 1, 2], None, np.float64, False),
    ],
)
def test_values_and_gradients_are_those_of_the_matrices(
    n_qubits, ranks, observables, dtype, takes_projectors
):
    rhos = matrices(n_qubits, ranks)
    layer = StateEmbedding(n_qubits, n_layers=2, observables=observables, random_state=0)
    rows = np.array([2, 0, *range(len(ranks))])
    batch = by_position(layer.circuit, layer.weights, layer.readouts.words, rows)
    runner = MixedRunner(States.from_density_matrices(rhos).factors, dtype)
    assert runner.takes_projectors(as_batch(batch, None)) == takes_projectors
    ours, theirs = expectations([batch], runner, None), traces(layer, rhos[rows])
    weights = torch.tensor(np.random.default_rng(1).normal(size=ours.shape))
    gradients = [torch.autograd.grad(values, layer.weights, weights) for values in (ours, theirs)]
    tolerance = {"atol": 500 * np.finfo(dtype).eps, "rtol": 0}
    torch.testing.assert_close(ours, theirs, **tolerance)
    torch.testing.assert_close(*gradients, **tolerance)


@pytest.mark.parametrize(("dimension", "in_span"), [(5, True), (128, False)])
def test_training_steps_on_vectors_are_those_of_the_whole_states(dimension, in_span, mocker):
    rng = np.random.default_rng(0)
    span = rng.normal(size=(dimension, 128, 2)) @ [1, 1j]
    vectors = rng.normal(size=(100, dimension, 2)) @ [1, 1j] @ span
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    order, rows = [3, 0, 1, 2, 6, 5, 4], np.array([7, 7, *range(99, 10, -1)])
    layer = StateEmbedding(7, n_layers=3, train_shots=1024, wire_order=order, random_state=0)
    mocker.patch.object(layer, "noise", return_value=np.zeros(1))
    runs = mocker.spy(MixedRunner, "run_with_pullback")
    ours = layer(layer.prepare(States.from_vectors(vectors))[rows])
    assert runs.call_count == in_span
    theirs = layer.eval()(States.from_vectors(vectors[rows]))
    assert runs.call_count == in_span
    weights = torch.tensor(rng.normal(size=ours.shape))
    gradients = [torch.autograd.grad(y, layer.weights, weights) for y in (ours, theirs)]
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_layer_reads_subsets_on_reordered_and_further_wires_as_its_weights_change():
    rhos, rows = matrices(2, [4, 2, 3, 4]), np.array([3, 1, 1])
    layer = StateEmbedding(2, n_qubits=3, n_layers=2, wire_order=[1, 0], random_state=0)
    prepared = layer.prepare(States.from_density_matrices(rhos))[rows]
    swap = qp.SWAP.compute_matrix()
    placed = np.kron(swap @ rhos[rows] @ swap, np.diag([1, 0]))
    with torch.no_grad():
        for _ in range(2):
            torch.testing.assert_close(layer(prepared), layer.apply_head(traces(layer, placed)))
            layer.weights += 0.3
