"""Training the mix of a wide table's columns so that it also serves new rows.

Left free, a mix of hundreds of columns memorises the training rows through their noise, and
places new rows no better than chance.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch.nn.utils import parametrize

from pl_qtsne._kernels.linear import linear
from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.nn.inputs import InputLayer

_UNIT = 0.5  # radians that a coefficient of 1 gives the first direction, as a standard deviation
_MOST_DIRECTIONS = 48
_DECAY = 6.0  # divided by the number of rows, since more of them need less of a prior
_SPREAD = 0.05  # radians of an input at the start: a small map unfolds without tangles


@contextmanager
def training_inputs(layer: InputLayer, x: torch.Tensor) -> Iterator[None]:
    """The block in which an input layer is trained on the rows x, to whose range it then keeps.

    Within it, a mix keeps to the leading principal directions of x, and decays.
    """
    with _in_principal_span(layer, x) if layer.mixes and x.any() else nullcontext():
        yield
    layer.limit_to(x)


@contextmanager
def _in_principal_span(layer: InputLayer, x: torch.Tensor) -> Iterator[None]:
    centred, count = (x - x.mean(dim=0)).numpy(), min(_MOST_DIRECTIONS, *x.shape)
    with one_blas_thread():  # or a seed's map would depend on the thread count
        _, sizes, directions = randomized_svd(centred, count, random_state=0)
        basis = directions.T * (_UNIT * np.sqrt(len(x)) / sizes[0])
        start = directions @ layer.weight.detach().flatten(1).numpy()
        start *= _SPREAD / max((centred @ basis @ start).std(), 0.01)
    parametrize.register_parametrization(layer, "weight", _Span(basis, start, layer.weight.shape))
    free = next(layer.parameters())
    decay = free.register_hook(lambda gradient: gradient + _DECAY / len(x) * free.detach())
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
