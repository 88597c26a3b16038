import numpy as np
import pennylane as qp
import pytest
import torch

from pl_qtsne import States
from pl_qtsne.circuits.library import pair_layer
from pl_qtsne.measure import mps_circuits
from pl_qtsne.nn import StateEmbedding, mps_input

N = 8
OBSERVABLES = [
    qp.X(0),
    qp.Y(3),
    qp.X(2) @ qp.X(3),
    qp.Z(1) @ qp.Y(2) @ qp.X(3),
    qp.X(2) @ qp.X(5),
    qp.Y(0) @ qp.Z(7),
]


def cliffords_last(weights, wires):
    for wire in wires:
        qp.RX(weights[wire], wire)
    for wire in wires[::2]:
        qp.CNOT([wire + 1, wire])
        qp.S(wire)
        qp.Hadamard(wire + 1)
    qp.T(3)


def both_ways(chains, dense, **keywords):
    """A layer, and its inputs as MPS and as state vectors."""
    layer = StateEmbedding(
        len(chains[0]), observables=OBSERVABLES, head="linear", random_state=0, **keywords
    )
    as_mps = mps_input.MpsInput(States.from_mps(chains), layer.wire_order, layer.n_qubits)
    return layer, as_mps, layer.prepare(States.from_vectors(dense(chains)))


@pytest.mark.parametrize("cost", [0, 16, 10**9], ids=["purified", "chosen", "tabled"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"n_layers": 1},
        {"n_layers": 1, "wire_order": [3, 0, 7, 1, 2, 6, 5, 4]},
        {"n_layers": 2, "n_qubits": N + 1},
        {"n_layers": 1, "ansatz": pair_layer},
        {"n_layers": 1, "ansatz": cliffords_last, "weight_shape": N},
    ],
    ids=["paper", "reordered", "deep and wider", "pairs", "cliffords"],
)
def test_the_map_and_its_gradient_are_those_of_dense_vectors(
    random_mps, dense, monkeypatch, cost, keywords
):
    monkeypatch.setattr(mps_circuits, "_COST_OF_AN_AMPLITUDE", cost)
    layer, *inputs = both_ways(random_mps(4, N, 3), dense, **keywords)
    for rows in (np.arange(4), np.array([3, 0, 3])):
        maps = [layer(x[rows]) for x in inputs]
        gradients = [torch.autograd.grad(y.sin().sum(), layer.weights)[0] for y in maps]
        assert torch.allclose(*maps, 0, 1e-11) and torch.allclose(*gradients, 0, 1e-11)


def test_states_that_arrive_one_at_a_time_may_add_columns_to_a_table(random_mps, dense):
    layer, *inputs = both_ways(random_mps(3, N, 100), dense, n_layers=1)  # the first one is real
    assert torch.allclose(*map(layer, inputs), 0, 1e-11)


@torch.no_grad()
def test_placing_many_states_keeps_no_reduced_states(random_mps, dense, monkeypatch):
    monkeypatch.setattr(mps_input, "_BYTES_AT_ONCE", 1)
    layer, as_mps, vectors = both_ways(random_mps(3, N, 3), dense, n_layers=1)
    assert torch.allclose(layer(as_mps), layer(vectors), 0, 1e-11)
    assert not as_mps._runners
