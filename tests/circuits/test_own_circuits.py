"""Users' encodings and ansätze, against the same functions in a QNode on default.qubit."""

import math
from functools import partial

import numpy as np
import pennylane as qp
import pytest
import torch

from pl_qtsne.circuits import paper_layer, ry_encoding
from pl_qtsne.circuits.blocks import AffineBlock
from pl_qtsne.errors import CircuitError, InputError
from pl_qtsne.nn import QuantumEmbedding


def each_wire(angle):
    def function(values, wires):
        for k in wires:
            qp.RY(angle(values[k]), wires=k)

    return function


def branching(values, wires):
    for k in wires:
        (qp.RX if values[k] > 0 else qp.RY)(values[k] + 1, wires=k)
    qp.CNOT([0, 1])


def rare_branch(values, wires):
    for k in wires:
        qp.RY(0.0 if abs(values[k] - 0.25) < 1e-9 else values[k], wires=k)


def controlled(weights, wires):
    qp.QubitUnitary(qp.matrix(qp.IsingXY(0.3, [0, 1])), wires=[0, 2])
    qp.CRot(*weights, wires=[1, 0])
    qp.PauliRot(weights[0] - 2 * weights[1] + 1, "XY", wires=[2, 1])


def evolving(weights, wires):
    qp.evolve(qp.X(0) @ qp.Y(1), weights[0])
    qp.evolve(qp.Z(1) @ qp.X(2), weights[1])


CHOICES = {
    "built in": ({}, True),
    "AngleEmbedding": ({"encoding": qp.AngleEmbedding}, True),
    "by index": ({"encoding": each_wire(lambda x: np.pi * x + 1)}, True),
    "entangling": ({"ansatz": qp.StronglyEntanglingLayers}, True),
    "partial": ({"ansatz": partial(qp.BasicEntanglerLayers, rotation=qp.RY)}, True),
    "two arrays": ({"ansatz": qp.SimplifiedTwoDesign}, True),
    "controlled": ({"ansatz": controlled, "weight_shape": 3}, True),
    "evolve": ({"ansatz": evolving, "weight_shape": 2}, False),
    "IQPEmbedding": ({"encoding": qp.IQPEmbedding}, False),
    "curved": ({"encoding": each_wire(qp.math.arctan)}, False),
    "clamped": ({"encoding": each_wire(lambda x: torch.clamp(x, -50, 50))}, False),
    "curved weights": ({"ansatz": each_wire(torch.sin), "weight_shape": 3}, False),
    "branching rows": ({"encoding": branching}, False),
    "rare branch": ({"encoding": rare_branch}, False),
    "branching weights": ({"ansatz": branching, "weight_shape": (3,)}, False),
}


@pytest.mark.parametrize("reupload", [True, False])
@pytest.mark.parametrize("choice", CHOICES)
def test_values_and_gradients_equal_a_plain_qnode(choice, reupload):
    keywords, compiles = CHOICES[choice]
    observables = [qp.X(0), qp.Z(1) @ qp.Y(2), qp.Z(0) + 2 * qp.X(1), qp.Z(2), qp.X(2)]
    layer = QuantumEmbedding(
        3, n_layers=2, reupload=reupload, observables=observables, random_state=1, **keywords
    )
    blocks = (layer.circuit.encoding, layer.circuit.ansatz)
    assert all(isinstance(block, AffineBlock) for block in blocks) == compiles

    @qp.qnode(qp.device("default.qubit"))
    def circuit(row):
        for k, weights in enumerate(layer.weights):
            if reupload or k == 0:
                keywords.get("encoding", ry_encoding)(row * layer.inputs.weight[k], wires=[0, 1, 2])
            parts = [weights[:3], weights[3:].reshape(1, 2, 2)] if choice == "two arrays" else []
            keywords.get("ansatz", paper_layer)(*parts or [weights], wires=[0, 1, 2])
        return [qp.expval(observable) for observable in observables]

    x = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (3, 3)))
    x[1, 1] = 0.25
    leaves = [x.requires_grad_(), *layer.parameters()]
    ours = layer(x)
    theirs = torch.stack([torch.stack(circuit(row)) for row in x]) @ layer.head
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-10)
    gradients = [torch.autograd.grad(y.sin().sum(), leaves) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-10)


def test_a_compiled_function_is_not_called_again():
    calls = []
    layer = QuantumEmbedding(2, encoding=each_wire(lambda x: calls.append(1) or x))
    before = len(calls)
    layer(torch.zeros(4, 2)).sum().backward()
    assert len(calls) == before > 0


def test_numpy_serves_an_encoding_whose_inputs_are_not_trained():
    settings = {"train_inputs": False, "random_state": 0}
    x = np.linspace(-1, 1, 6).reshape(3, 2)
    maps = [
        QuantumEmbedding(2, encoding=each_wire(arcsin), **settings)(x)
        for arcsin in (math.asin, torch.arcsin)
    ]
    torch.testing.assert_close(*maps)


@pytest.mark.parametrize(
    ("keywords", "unread"),
    [
        ({"n_features": 8, "n_layers": 1, "scale": 1.0}, "[4, 5, 6, 7]"),
        ({"ansatz": each_wire(lambda w: w), "weight_shape": 4, "scale": 1.0}, "[0, 3]"),
        ({"encoding": lambda x, wires: ry_encoding(x, wires[:3])}, "[3]"),
        ({"encoding": partial(qp.AngleEmbedding, rotation="Z"), "reupload": False}, "[0, 1, 2, 3]"),
        ({"encoding": lambda x, wires: branching(x, wires[:2])}, "[2, 3]"),
    ],
)
def test_a_feature_that_cannot_reach_a_readout_is_refused(keywords, unread):
    with pytest.raises(CircuitError, match="light cone") as refusal:
        QuantumEmbedding(**{"n_features": 4} | keywords)
    assert unread in str(refusal.value)


def test_mixed_columns_all_reach_a_narrow_cone():
    layer = QuantumEmbedding(20, n_qubits=8, n_layers=1, scale=1.0, random_state=0)
    layer(np.random.default_rng(0).uniform(-1, 1, (5, 20))).sum().backward()
    assert (layer.inputs.weight.grad.abs().sum(dim=(1, 2)) > 0).all()


@pytest.mark.parametrize(
    ("ansatz", "message"),
    [
        (each_wire(lambda w: w.item()), "hides its argument"),
        (each_wire(lambda w: w + np.random.default_rng().normal()), "another circuit on each call"),
        (each_wire(np.sin), "not NumPy"),
        (lambda w, wires: qp.RY(w[0], wires=7), r"wires \[7\]"),
        (lambda w, wires: qp.RY(w, wires=0), "an array where one angle belongs"),
        (lambda w, wires: qp.expval(qp.Z(0)), "measures"),
        (lambda w, wires: qp.QubitUnitary(np.ones((2, 2)), wires=0), "must be unitary"),
        (lambda w: None, "is called as"),
        ("strongly", "quantum function or a template"),
    ],
)
def test_a_function_that_cannot_be_trained_is_refused(ansatz, message):
    with pytest.raises(InputError, match=message):
        QuantumEmbedding(2, ansatz=ansatz, weight_shape=2)


def test_an_ansatz_without_a_shape_asks_for_one():
    with pytest.raises(InputError, match="needs weight_shape"):
        QuantumEmbedding(2, ansatz=branching)


@pytest.mark.parametrize("device", ["qtsne.qubit", "default.qubit"])
def test_a_nan_angle_never_reaches_a_device(device):
    layer = QuantumEmbedding(2, encoding=each_wire(torch.arcsin), device=device, shots=10)
    with pytest.raises(CircuitError, match="NaN"):
        layer(np.array([[0.0, 1.5]]))
