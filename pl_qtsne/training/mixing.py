"""Training the mix of a wide table's columns so that it also serves new rows.

Left free, a mix of hundreds of columns memorises the training rows through their noise, and
places new rows no better than chance.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits
from torch.nn.utils import parametrize

from pl_qtsne.cpu.linear import linear
from pl_qtsne.nn.inputs import InputLayer

_UNIT = 0.5  # radians that a coefficient of 1 gives the first direction, as a standard deviation
_LEAST_SIZE = 0.1  # of the first direction's; weaker ones are mostly noise, and are not evened up


class Mixing(NamedTuple):
    """How a mix is trained."""

    n_directions: int
    evening: float  # from 0 to 1: how far the weaker directions are brought up to the first
    decay: float
    spread: float  # the standard deviation, in radians, of an input at the start


PLAIN, USUAL = Mixing(32, 0.0, 4e-3, 0.5), Mixing(48, 0.5, 1e-3, 0.2)


@contextmanager
def regularised_mixing(layer: InputLayer, x: torch.Tensor, mixing: Mixing) -> Iterator[None]:
    """Within the block, the mix keeps to the leading principal directions of x, and decays."""
    if not (layer.mixes and x.any()):  # a constant column is all zeros
        yield
        return
    centred, count = (x - x.mean(dim=0)).numpy(), min(mixing.n_directions, *x.shape)
    with threadpool_limits(1):  # or a seed's map would depend on the thread count
        _, sizes, directions = randomized_svd(centred, count, random_state=0)
        gains = ((1 + _LEAST_SIZE) / (sizes / sizes[0] + _LEAST_SIZE)) ** mixing.evening
        basis = directions.T * (gains * _UNIT * np.sqrt(len(x)) / sizes[0])
        start = directions @ layer.weight.detach().flatten(1).numpy() / gains[:, None]
        start *= mixing.spread / max((centred @ basis @ start).std(), 0.01)
    parametrize.register_parametrization(layer, "weight", _Span(basis, start, layer.weight.shape))
    free = next(layer.parameters())
    decay = free.register_hook(lambda slope: slope + mixing.decay * free.detach())
    try:
        yield
    finally:
        decay.remove()
        parametrize.remove_parametrizations(layer, "weight")
        layer.zero_grad()


class _Span(torch.nn.Module):
    """weight = basis · coefficients."""

    def __init__(self, basis: np.ndarray, start: np.ndarray, shape: torch.Size) -> None:
        super().__init__()
        self._basis, self._start, self._shape = torch.tensor(basis), torch.tensor(start), shape

    def forward(self, coefficients: torch.Tensor) -> torch.Tensor:
        return linear(self._basis, coefficients).view(self._shape)

    def right_inverse(self, _: torch.Tensor) -> torch.Tensor:
        return self._start
