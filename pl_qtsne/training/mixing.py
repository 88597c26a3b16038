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
from torch.nn.utils import parametrize

from pl_qtsne._kernels.blas import one_blas_thread
from pl_qtsne._kernels.linear import linear
from pl_qtsne.nn.inputs import InputLayer

_UNIT = 0.5  # radians that a coefficient of 1 gives the first direction, as a standard deviation


class Mixing(NamedTuple):
    """How a mix is trained. The defaults are those of strategy="textbook"."""

    n_directions: int = 32
    decay: float = 4e-3
    spread: float = 0.5  # the standard deviation, in radians, of an input at the start

    @classmethod
    def for_rows(cls, n_rows: int) -> "Mixing":
        """A small start unfolds without tangles, and more rows need less of a prior."""
        return cls(48, 6 / n_rows, 0.05)


@contextmanager
def regularised_mixing(layer: InputLayer, x: torch.Tensor, mixing: Mixing) -> Iterator[None]:
    """Within the block, the mix keeps to the leading principal directions of x, and decays."""
    if not (layer.mixes and x.any()):  # a constant column is all zeros
        yield
        return
    centred, count = (x - x.mean(dim=0)).numpy(), min(mixing.n_directions, *x.shape)
    with one_blas_thread():  # or a seed's map would depend on the thread count
        _, sizes, directions = randomized_svd(centred, count, random_state=0)
        basis = directions.T * (_UNIT * np.sqrt(len(x)) / sizes[0])
        start = directions @ layer.weight.detach().flatten(1).numpy()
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
