"""SOAP on least squares, whose solution is known."""

import numpy as np
import pytest
import torch

from pl_qtsne.training.optimizers import SOAP, Adam


def remaining_loss(kind, n_inputs, n_steps=150):
    """The share of its first loss that is left, on inputs that are strongly correlated."""
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(n_inputs, n_inputs)))[0]
    x = torch.tensor(rng.normal(size=(300, n_inputs)) * np.geomspace(1, 0.01, n_inputs) @ turn)
    y, layer = x @ torch.tensor(rng.normal(size=(n_inputs, 3))), torch.nn.Linear(n_inputs, 3)
    torch.nn.init.zeros_(layer.double().weight)
    torch.nn.init.zeros_(layer.bias)
    optimizer = kind(layer, 0.1)
    for step in range(n_steps):
        optimizer.zero_grad()
        (loss := (layer(x) - y).square().mean()).backward()
        optimizer.step(1 - step / n_steps, lambda: None)
    return loss.item() / y.square().mean().item()


def test_soap_solves_an_ill_conditioned_problem_that_adam_does_not():
    assert remaining_loss(SOAP, 12) < 1e-5 < 1e-4 < remaining_loss(Adam, 12)


@pytest.mark.parametrize(("n_inputs", "shapes"), [(160, [3, 160]), (161, [3])])
def test_a_long_side_keeps_no_basis_and_still_descends(n_inputs, shapes):
    moments = SOAP(torch.nn.Linear(n_inputs, 3), 0.1).moments
    assert [side.shape[1] for side in moments[2:]] == shapes
    assert remaining_loss(SOAP, n_inputs, 400) < 0.02
