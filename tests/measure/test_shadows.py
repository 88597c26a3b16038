from itertools import product

import numpy as np
import pennylane as qp
import pytest
import torch

from pl_qtsne import States
from pl_qtsne.circuits.library import local_layer, pair_layer
from pl_qtsne.circuits.readouts import local_words, word_operator
from pl_qtsne.errors import InputError
from pl_qtsne.nn import StateEmbedding


def complete_shadows(labels):
    """Shots of products of Pauli eigenstates, in which every outcome has its exact share."""
    one_qubit = {}
    for code in range(6):
        others = [other for other in range(6) if other // 2 != code // 2]
        one_qubit[code] = [code, code, *others]
    codes = np.array([list(product(*(one_qubit[code] for code in row))) for row in labels])
    kets = np.array([[1, 1], [1, -1], [1, 1j], [1, -1j], [2**0.5, 0], [0, 2**0.5]]) / 2**0.5
    vectors = [np.einsum("i,j,k,l", *kets[row]).ravel() for row in labels]
    return States.from_shadows(codes % 2, codes // 2), States.from_vectors(vectors)


def test_estimates_follow_pennylanes_conventions():
    def prepare():
        qp.RX(0.9, 0)
        qp.RY(1.1, 1)
        qp.CNOT([0, 2])

    device, words = qp.device("default.qubit", seed=0), local_words(3)
    measure = qp.QNode(lambda: prepare() or qp.classical_shadow(range(3), 1), device, shots=9000)
    exact = qp.QNode(lambda: prepare() or [qp.expval(word_operator(w)) for w in words], device)()
    bits, recipes = measure()
    shadows = States.from_shadows([bits], [recipes])
    np.testing.assert_allclose(shadows.local_expectations().means[0], exact, atol=0.11)
    np.testing.assert_array_equal(shadows.local_expectations(), shadows.expectations(words))


@pytest.mark.parametrize("ansatz", [None, pair_layer, local_layer])
def test_a_circuit_on_shadows_has_the_values_and_the_gradient_that_it_has_on_the_states(ansatz):
    shadows, vectors = complete_shadows(np.random.default_rng(0).integers(6, size=(3, 4)))
    observables = [qp.X(0), qp.Y(1) @ qp.Z(3), qp.Z(2) + 0.5 * qp.X(1)]
    observables += [qp.X(0) @ qp.Y(1), qp.X(0) @ qp.Z(1), qp.Z(0) @ qp.X(2) @ qp.Y(3)]
    settings = {"ansatz": ansatz, "observables": observables, "wire_order": [2, 0, 3, 1]}
    layer = StateEmbedding(4, n_layers=1, **settings).eval()
    maps = [layer(states) for states in (shadows, vectors)]
    torch.testing.assert_close(*maps)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), layer.weights) for y in maps)
    )


def test_the_predicted_variance_is_that_of_fresh_shots(shadows_of, random_vectors):
    shadows = shadows_of(random_vectors(1, 3).repeat(300, axis=0), 500)
    layer = StateEmbedding(3, 1, n_layers=1, observables=[qp.X(1)], scale=2.0, random_state=0)
    y, variance = layer.eval().with_variance(shadows)
    assert y.var().item() == pytest.approx(variance.mean().item() / 500, rel=0.3)


def test_a_depth_that_the_shots_cannot_support_is_refused():
    bits, recipes = np.random.default_rng(0).integers([[[[2]]], [[[3]]]], size=(2, 3, 100, 10))
    with pytest.raises(InputError, match=r"depends on \d+ qubits.* these have 100.*fewer layers"):
        StateEmbedding(10, n_layers=2)(States.from_shadows(bits, recipes))
    with pytest.raises(InputError, match="State 0 lacks some combinations of bases"):
        States.from_shadows(bits, 0 * recipes).all_estimates([0])
