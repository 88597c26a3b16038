import copy
from functools import partial

import numpy as np
import pennylane as qp
import pytest
import torch

from pl_qtsne import States
from pl_qtsne.errors import InputError
from pl_qtsne.nn import KLLoss, PerplexityAffinity, QuantumEmbedding, StateEmbedding
from pl_qtsne.nn.shot_noise import ShotVariance
from pl_qtsne.simulator import simulation

X = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (7, 3)))


def gradient(layer, x):
    slopes = torch.autograd.grad(layer(x).sum(), list(layer.parameters()))
    return torch.cat([slope.flatten() for slope in slopes])


def controlled_ring(weights, wires):
    for k in wires:
        qp.CRX(weights[k], wires=[k, (k + 1) % len(wires)])


@pytest.mark.parametrize("n_rows", [1, 2, 7])
@pytest.mark.parametrize("n_qubits", [2, 3], ids=["mixed columns", "a wire each"])
def test_the_sampled_gradient_tends_to_the_exact_one(n_rows, n_qubits):
    layer = QuantumEmbedding(
        3, n_qubits=n_qubits, ansatz=controlled_ring, weight_shape=n_qubits, random_state=0
    )
    exact, sampler = gradient(layer, X[:n_rows]), layer.on("qtsne.qubit", shots=10**9)
    first, second = gradient(sampler, X[:n_rows]), gradient(sampler, X[:n_rows])
    assert exact.abs().mean() > 0.05
    torch.testing.assert_close(first, exact, rtol=0, atol=1e-3)
    assert (first != second).double().mean() > 0.9


def test_predicted_variance_is_that_of_real_shots():
    observables = [qp.X(0), qp.X(1), qp.X(2), qp.Z(0) @ qp.Z(1) + qp.X(0) + 3]
    layer = QuantumEmbedding(3, observables=observables, random_state=2).requires_grad_(False)
    draws = layer.on("qtsne.qubit", shots=50)(X.repeat(4000, 1)).reshape(4000, 7, 2)
    y, variance = layer.with_variance(X)
    torch.testing.assert_close(y, layer(X))
    torch.testing.assert_close(draws.var(dim=0) * 50, variance, rtol=0.1, atol=0)


def test_train_shots_add_that_noise_in_training_only():
    layer = QuantumEmbedding(3, train_shots=50, random_state=2).requires_grad_(False)
    draws = layer(X.repeat(4000, 1)).reshape(4000, 7, 2)
    y, variance = layer.with_variance(X)
    torch.testing.assert_close(draws.var(dim=0) * 50, variance, rtol=0.1, atol=0)
    torch.testing.assert_close(layer.eval()(X), y)


def test_it_trains_behind_a_single_precision_layer(scaled_iris):
    torch.manual_seed(0)
    x = torch.tensor(scaled_iris, dtype=torch.float32)
    network = torch.nn.Sequential(torch.nn.Linear(4, 3), QuantumEmbedding(3, random_state=0))
    before = network[0].weight.clone()
    affinities, optimizer = PerplexityAffinity()(x), torch.optim.SGD(network.parameters(), lr=0.5)
    losses = []
    for _ in range(60):
        optimizer.zero_grad()
        losses.append(KLLoss()(network(x), affinities))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1].dtype == torch.float32
    assert losses[-1] < 0.6 * losses[0]
    assert not torch.equal(network[0].weight, before)


def test_it_can_be_cast_and_copied():
    layer = QuantumEmbedding(3, train_shots=10, random_state=0).eval()
    single = copy.deepcopy(layer).float()
    torch.testing.assert_close(single(X.float()), layer(X).float())
    torch.testing.assert_close(gradient(single, X.float()), gradient(layer, X).float())
    assert single.train()(X.float()).dtype == torch.float32


def test_a_layer_leaves_global_generators_alone():
    states = np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    QuantumEmbedding(3, shots=10, device="default.qubit", random_state=0)(X)
    np.testing.assert_array_equal(np.random.get_state()[1], states[0])  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), states[1])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"n_qubits": 2, "scale": 1.0}, "n_qubits must be at least 3"),
        ({"n_qubits": 3, "observables": [qp.X(0), qp.X(5)]}, "n_qubits must be at least 6"),
        ({"observables": [qp.X(0)]}, "needs at least 2 observables"),
        ({"observables": [qp.X(0), qp.X(1), qp.X(2)], "scale": 2}, "exactly 2 observables"),
        ({"observables": qp.X(0)}, "must be a list"),
        ({"n_layers": 0}, "n_layers must be a whole number"),
        ({"weight_shape": (10**4, 10**4)}, "weights in a layer"),
        ({"shots": 10.5}, "shots must be a whole number"),
        ({"scale": -1}, "scale must be a finite number above 0"),
        ({"random_state": -1}, "random_state"),
        ({"n_features": 4}, "must have 4 columns"),
    ],
)
def test_bad_settings_are_named(keywords, message):
    with pytest.raises(InputError, match=message):
        QuantumEmbedding(**{"n_features": 3} | keywords)(X)


def test_a_shallow_model_of_a_hundred_qubits_equals_its_pieces():
    """Wire 50 sees only wires 48 to 55, as wire 2 of a model of those wires alone does."""
    x = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (5, 100)))
    wide = QuantumEmbedding(100, 1, n_qubits=100, n_layers=1, random_state=0)
    narrow = QuantumEmbedding(8, 1, n_qubits=8, n_layers=1, device="default.qubit")
    with torch.no_grad():
        narrow.weights.copy_(wide.weights[:, :, 48:56])
        for layer, wire in ((wide, 50), (narrow, 2)):
            layer.head.zero_()[wire] = 1
    maps = wide(x), narrow(x[:, 48:56])
    torch.testing.assert_close(*maps)
    torch.cat(maps).square().sum().backward()
    torch.testing.assert_close(wide.weights.grad[:, :, 48:56], narrow.weights.grad)


def test_the_shot_noise_of_a_wide_model_needs_only_readouts_whose_cones_meet():
    x = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (5, 24)))
    layer = QuantumEmbedding(24, n_qubits=24, n_layers=1, random_state=0)
    near, everything = (ShotVariance(layer.readouts.words, c) for c in (layer._cones(x), None))
    assert len(near.words) < len(everything.words) / 2
    expected = everything(layer._measure(x, everything.words), layer.head)
    torch.testing.assert_close(layer.with_variance(x)[1], expected)


@pytest.mark.parametrize("takes_states", [False, True])
def test_the_shot_noise_of_a_wide_model_is_about_as_narrow_as_its_readouts(
    takes_states, monkeypatch
):
    x = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (3, 30)))
    layer = QuantumEmbedding(30, n_qubits=30, n_layers=2, random_state=0)
    everything = ShotVariance(layer.readouts.words)
    if takes_states:
        x = States.from_circuit(partial(qp.AngleEmbedding, wires=range(30)), x.numpy(), 30)
        layer = StateEmbedding(30, n_layers=2, head="linear", random_state=0)
        x = layer.prepare(x)
    expected = everything(layer._measure(x, everything.words), layer.head)
    widths = []
    monkeypatch.setattr(simulation, "require_room_for", lambda n_wires, _: widths.append(n_wires))
    torch.testing.assert_close(layer.with_variance(x)[1], expected, rtol=0.01, atol=0)
    assert max(widths) <= 12
