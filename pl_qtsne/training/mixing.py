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

_MOST_DIRECTIONS = 48
_DECAY = 6.0  # divided by the number of rows, since more of them need less of a prior
_SPREAD, _FROZEN_SPREAD = 0.1, 0.3  # radians of an input at the start: a small map has no tangles
# Radians that coefficients of 1 give an input, as a standard deviation.
_UNIT = {"linear": 1.3, "shallow": 1.3, "network": 0.8}
_NETWORK_DECAY = 0.04  # as a share of `_DECAY`, since synthetic rows do most of its work


@one_blas_thread()  # or a seed's map would depend on the thread count
def principal_directions(rows: np.ndarray) -> np.ndarray:
    """The (k, columns) leading principal directions of the rows."""
    count = min(_MOST_DIRECTIONS, *rows.shape)
    return randomized_svd(rows - rows.mean(axis=0), count, random_state=0)[2]


@contextmanager
def training_inputs(
    layer: InputLayer, x: torch.Tensor, directions: np.ndarray | None, head: str
) -> Iterator[None]:
    """The block in which an input layer is trained on the rows x, to whose range it then keeps.

    Within it, a mix keeps to the span of `directions`, and decays.
    """
    with nullcontext() if directions is None else _in_span(layer, x, directions, head):
        yield
    layer.limit_to(x)


@contextmanager
def _in_span(
    layer: InputLayer, x: torch.Tensor, directions: np.ndarray, head: str
) -> Iterator[None]:
    layer.centre.copy_(torch.from_numpy(x.numpy().mean(axis=0)))
    is_trained = layer.weight.requires_grad
    with one_blas_thread():
        scores = (x.numpy() - layer.centre.numpy()) @ directions.T
        unit = _UNIT[head] / max(np.sqrt(scores.var(axis=0).sum()), 1e-12)
        start = directions @ layer.weight.detach().flatten(1).numpy()
        spread = _SPREAD if is_trained else _FROZEN_SPREAD
        start *= spread / max(unit * (scores @ start).std(), 0.01)
    decay = _DECAY / len(x) * (_NETWORK_DECAY if head == "network" else 1)
    span = Span(unit * directions.T, start, layer.weight.shape, decay)
    parametrize.register_parametrization(layer, "weight", span)
    free = next(layer.parameters())
    hook = free.register_hook(lambda g: g + decay * free.detach()) if is_trained else None
    try:
        yield
    finally:
        if hook:
            hook.remove()
        parametrize.remove_parametrizations(layer, "weight")
        if not is_trained:  # torch would leave it a buffer
            layer.weight = torch.nn.Parameter(layer.weight, requires_grad=False)
        layer.zero_grad()


class Span(torch.nn.Module):
    """weight = basis · coefficients. `decay` times the coefficients is added to their gradient."""

    def __init__(
        self, basis: np.ndarray, start: np.ndarray, shape: torch.Size, decay: float
    ) -> None:
        super().__init__()
        self.basis, self.decay = torch.tensor(basis), decay
        self._start, self._shape = torch.tensor(start), shape

    def forward(self, coefficients: torch.Tensor) -> torch.Tensor:
        return linear(self.basis, coefficients).view(self._shape)

    def right_inverse(self, _: torch.Tensor) -> torch.Tensor:
        return self._start
