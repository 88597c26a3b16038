"""SOAP on least squares, whose solution is known, and the rates of a fit."""

import numpy as np
import pytest
import torch

from pl_qtsne import QuantumTSNE, datasets
from pl_qtsne.training.optimizers import SOAP, Adam


class Linear(torch.nn.Module):
    """As in a network head, the rows of the matrix belong to its inputs."""

    def __init__(self, n_inputs):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(n_inputs, 3, dtype=torch.float64))


def remaining_loss(kind, n_inputs, n_steps=150):
    """The share of its first loss that is left, on inputs that are strongly correlated."""
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(n_inputs, n_inputs)))[0]
    x = torch.tensor(rng.normal(size=(300, n_inputs)) * np.geomspace(1, 0.01, n_inputs) @ turn)
    y, layer = x @ torch.tensor(rng.normal(size=(n_inputs, 3))), Linear(n_inputs)
    optimizer = kind(layer, 0.1, factors={})
    for step in range(n_steps):
        optimizer.zero_grad()
        (loss := (x @ layer.weight - y).square().mean()).backward()
        optimizer.step(1 - step / n_steps, lambda: None)
    return loss.item() / y.square().mean().item()


def test_soap_solves_an_ill_conditioned_problem_that_adam_does_not():
    assert remaining_loss(SOAP, 12) < 1e-5 < 1e-4 < remaining_loss(Adam, 12)


@pytest.mark.parametrize(("n_inputs", "shapes"), [(160, [160]), (161, [])])
def test_a_long_side_keeps_no_basis_and_still_descends(n_inputs, shapes):
    moments = SOAP(Linear(n_inputs), 0.1, {}).moments
    assert [side.shape[1] for side in moments[1:]] == shapes
    assert remaining_loss(SOAP, n_inputs, 400) < 0.02


@pytest.mark.parametrize("optimizer", ["adam", "sam"])
@pytest.mark.parametrize("name", ["iris", "wine"])
def test_a_high_learning_rate_does_not_collapse_the_map(name, optimizer):
    rows = datasets.load(name)[0]
    usual, hasty = (
        QuantumTSNE(optimizer=optimizer, learning_rate=rate, random_state=0).fit(rows)
        for rate in ("auto", 0.2)
    )
    assert not np.allclose(usual.embedding_, hasty.embedding_)
    assert hasty.kl_divergence_ < 1.3 * usual.kl_divergence_  # one point has over 4 times
