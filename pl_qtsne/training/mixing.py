"""Training the mix of a wide table's columns so that it also serves new rows.

Left free, a mix of hundreds of columns memorises the training rows through their noise, and
places new rows no better than chance.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits
from torch.nn.utils import parametrize

from pl_qtsne.cpu.linear import linear
from pl_qtsne.nn.inputs import InputLayer

_DIRECTIONS = 32
_WEIGHT_DECAY = 4e-3
_SPREAD = 0.5  # the standard deviation, in radians, of an input at the start


@contextmanager
def regularised_mixing(layer: InputLayer, x: torch.Tensor) -> Iterator[None]:
    """Within the block, the mix keeps to the leading principal directions of x, and decays."""
    if not (layer.mixes and x.any()):  # a constant column is all zeros
        yield
        return
    centred = (x - x.mean(dim=0)).numpy()
    with threadpool_limits(1):  # or a seed's map would depend on the thread count
        _, sizes, directions = randomized_svd(centred, min(_DIRECTIONS, *x.shape), random_state=0)
        basis = directions.T * (_SPREAD * np.sqrt(len(x)) / sizes[0])
        start = directions @ layer.weight.detach().flatten(1).numpy()
        start *= _SPREAD / max((centred @ basis @ start).std(), 0.01)
    parametrize.register_parametrization(layer, "weight", _Span(basis, start, layer.weight.shape))
    free = next(layer.parameters())
    decay = free.register_hook(lambda slope: slope + _WEIGHT_DECAY * free.detach())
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
