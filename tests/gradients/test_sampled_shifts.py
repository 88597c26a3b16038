"""Sampled parameter-shift has the exact derivatives as its mean, at a cost that is fixed."""

import numpy as np
import pennylane as qp
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pl_qtsne.circuits.batch import Batch
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.gradients.sampled_shifts import run_with_derivatives, shifts_of
from pl_qtsne.nn import QuantumEmbedding
from pl_qtsne.nn.gradient_estimators import SampledShiftGradient, SurrogateGradient


def dense(gradients, batch):
    table = np.zeros((*batch.table().shape, len(batch.structure.words)))
    np.add.at(table, (gradients.rows, gradients.param_indices), gradients.by_word)
    return table


@settings(max_examples=15)
@given(data=st.data())
def test_with_every_row_drawn_the_gradients_are_the_jacobian(
    data, random_structures, reference_qnode
):
    structure, n_params, rng = data.draw(random_structures)
    angles, shots = rng.normal(size=(1, n_params)), 10**12
    batch = Batch(structure, np.zeros(0), angles, shots=np.array([shots]))
    runner, importance = DeviceSpec().runner(structure.n_wires), np.ones((1, len(structure.words)))
    values, gradients = run_with_derivatives(
        runner.run, runner.rng, batch, np.ones(n_params), importance, 8 * shots, shots
    )
    qnode = reference_qnode(structure)
    exact = torch.autograd.functional.jacobian(
        lambda row: torch.stack(list(qnode(row))), torch.tensor(angles[0])
    )
    np.testing.assert_allclose(values[0], qnode(angles[0]), atol=2e-5)
    np.testing.assert_allclose(dense(gradients, batch)[0].T, exact, atol=2e-5)


def ring(weights, wires):
    for wire in wires:
        qp.RY(weights[wire, 0], wire)
    qp.CRX(weights[0, 1], [0, 1])


def test_the_mean_gradient_is_the_exact_jacobian_product():
    """With few shots, few rows, and an importance that is wrong, and zero for one row."""
    shape = {"n_layers": 2, "ansatz": ring, "weight_shape": (3, 2), "random_state": 0}
    rng, n_draws = np.random.default_rng(0), 1200
    x, upstream = torch.tensor(rng.uniform(-1, 1, (5, 3))), torch.tensor(rng.normal(size=(5, 2)))

    def gradient(layer, *estimator):
        gradients = torch.autograd.grad(
            layer(x, *estimator), [layer.weights, layer.inputs.weight], upstream
        )
        return np.concatenate([part.ravel() for part in gradients])

    exact, layer = gradient(QuantumEmbedding(3, **shape)), QuantumEmbedding(3, shots=8, **shape)
    estimator, draws = SampledShiftGradient((5, 3), [8], 0.6, 4), []
    for _ in range(n_draws):
        estimator.importance = torch.arange(5.0).double()[:, None].expand(5, 3)
        draws.append(gradient(layer, estimator))
    errors = np.std(draws, axis=0) / np.sqrt(n_draws)
    assert (np.abs(np.mean(draws, axis=0) - exact) <= 4 * errors + 1e-12).all()
    assert np.linalg.norm(errors) < 0.12 * np.linalg.norm(exact)  # so a bias would show


def test_rows_that_matter_are_drawn_more_often_at_the_same_cost(chain_batch):
    batch, wanted, used = chain_batch(2, 20, 8), np.ones(8), set()
    for importance in (np.zeros((20, 2)), np.eye(20)[:, [3, 3]]):
        spec = DeviceSpec(shots=8)
        runner = spec.runner(2)
        _, gradients = run_with_derivatives(
            runner.run, runner.rng, batch, wanted, importance, 160, 4
        )
        used.add(spec.context.run.usage)
    assert len(used) == 1 and used.pop().jobs == 1
    assert np.mean(gradients.rows == 3) == pytest.approx(0.85 + 0.15 / 20, abs=0.05)


def test_angles_with_disjoint_cones_share_their_shifts(chain_batch):
    counts = [len(shifts_of(chain_batch(n, 1, 8).structure, (*range(4 * n),))) for n in (12, 60)]
    assert counts[0] == counts[1] <= 16
    structure = chain_batch(12, 1, 8).structure
    shifts = shifts_of(structure._replace(words=structure.words[:1]), (*range(48),))
    assert (
        max(param_index % 24 // 2 for shift in shifts for param_index in shift.param_indices) <= 1
    )  # its wire


def test_the_terms_of_a_shift_are_one_bundle(chain_batch, monkeypatch):
    runner, sent = DeviceSpec(shots=8).runner(2), []
    run = runner.run
    monkeypatch.setattr(runner, "run", lambda batch: sent.append(batch) or run(batch))
    run_with_derivatives(
        runner.run, runner.rng, chain_batch(2, 3, 8), np.ones(8), np.ones((3, 2)), 16, 4
    )
    (batch,) = sent
    plus, minus = batch.take(slice(3, None, 2)), batch.take(slice(4, None, 2))
    np.testing.assert_array_equal(plus.bundles, minus.bundles)
    assert len({*batch.bundles}) == 3 + len(plus)
    gaps = np.abs(plus.varying - minus.varying)
    np.testing.assert_allclose(gaps[gaps > 0], np.pi)


def test_simulated_gradients_go_with_measured_values():
    x = torch.linspace(-1, 1, 12, dtype=torch.float64).view(4, 3)
    exact, layer = (QuantumEmbedding(3, n_layers=2, random_state=0, shots=n) for n in (None, 5))
    outputs = [exact(x), layer(x, SurrogateGradient(5))]
    gradients = [
        torch.autograd.grad(y.sum(), m.weights)
        for y, m in zip(outputs, (exact, layer), strict=True)
    ]
    torch.testing.assert_close(*gradients)
    assert (
        not torch.allclose(*outputs, atol=0.01) and layer.device_spec.context.run.usage.shots == 20
    )
