import numpy as np
import pytest
import torch

from pl_qtsne.nn.network import Network


@pytest.mark.parametrize(("training", "atol"), [(False, 1e-12), (True, 1e-4)])
def test_values_and_gradients_are_torchs(training, atol):
    rng = np.random.default_rng(0)
    network = Network(5, 8, rng).train(training)
    network.normalize(rng.normal(size=(9, 5)), 0.7, 2.0)
    x, head = (
        torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in ((6, 5), (8, 2))
    )
    hidden = (x - network.centre) / 0.7
    for matrix in network.layers:
        hidden = torch.nn.functional.silu(hidden @ matrix[:-1] + matrix[-1])
    found, expected = (
        [y, *torch.autograd.grad(y.sin().sum(), [x, head, *network.layers])]
        for y in (network(x, head), 2 * hidden @ head)
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=atol)


def test_calibration_undoes_each_readouts_damping_and_offset():
    rng = np.random.default_rng(0)
    network, head = Network(3, 8, rng).eval(), torch.tensor(rng.normal(size=(8, 2)))
    exact = rng.uniform(-1, 1, (200, 3))
    measured, expected = (
        exact * [0.9, 0.6, 0.8] + [0, 0.1, -0.05],
        network(torch.tensor(exact), head),
    )
    assert not torch.allclose(network(torch.tensor(measured), head), expected, atol=0.1)
    network.calibrate(measured, exact, shots=10**8)
    torch.testing.assert_close(network(torch.tensor(measured), head), expected, rtol=0, atol=1e-4)
