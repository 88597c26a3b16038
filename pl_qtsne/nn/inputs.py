"""The classical layer between a table's columns and the encoding's inputs."""

import math

import numpy as np
import torch

from pl_qtsne._kernels.linear import linear

_GRID = 0.25  # radians


class InputLayer(torch.nn.Module):
    """Gives each upload its inputs: each column times a weight, or a linear mix of all columns.

    Columns are mixed only when there are more of them than inputs. The mix starts from one run of
    neighbouring columns for each input, and is always trained.
    """

    centre: torch.Tensor
    lowest: torch.Tensor
    highest: torch.Tensor

    def __init__(self, n_features: int, n_inputs: int, n_uploads: int, train: bool) -> None:
        super().__init__()
        self.mixes = n_features > n_inputs
        self.is_weighted = train or self.mixes
        self._is_plain = n_uploads == 1 and not (train or self.mixes)
        self._shape = (n_uploads, n_inputs)
        shape = (n_features, *self._shape) if self.mixes else self._shape
        weight = torch.ones(shape, dtype=torch.float64)
        self.weight = torch.nn.Parameter(weight, requires_grad=train or self.mixes)
        self.register_buffer("lowest", weight.new_full(self._shape, -math.inf))
        self.register_buffer("highest", weight.new_full(self._shape, math.inf))
        self.register_buffer("centre", weight.new_zeros(n_features))  # of the columns of a mix
        self.start_from(np.arange(n_features))

    @torch.no_grad()
    def start_from(self, order: np.ndarray) -> None:
        """Give input k the column `order[k]`, or else the k-th run of columns in that order."""
        self._passes_through = self._is_plain and (np.diff(order) == 1).all()
        if not self.mixes:
            self._own_column = torch.eye(len(order), dtype=torch.float64)[:, None, order]
            return
        self.weight.zero_()
        for k, run in enumerate(np.array_split(order, self._shape[1])):
            self.weight[run, :, k] = 1 / math.sqrt(len(run))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Inputs of shape (rows, uploads, inputs), held within their limits outside training."""
        inputs = self._unlimited(x)
        return inputs if self.training else inputs.clamp(self.lowest, self.highest)

    @torch.no_grad()
    def limit_to(self, x: torch.Tensor) -> None:
        """Keep later inputs within the range of these rows', since angles wrap round.

        The limits are rounded outwards, so that they give away no row.
        """
        lowest, highest = self._unlimited(x).aminmax(dim=0)
        self.lowest, self.highest = (
            (lowest / _GRID).floor() * _GRID,
            (highest / _GRID).ceil() * _GRID,
        )

    def _unlimited(self, x: torch.Tensor) -> torch.Tensor:
        if self._passes_through:
            return x.unsqueeze(1)
        matrix = self.weight if self.mixes else self.weight * self._own_column
        x = _centred(x, self.centre) if self.mixes else x
        return linear(x, matrix.flatten(1)).view(len(x), *self._shape)


def _centred(x: torch.Tensor, centre: torch.Tensor) -> torch.Tensor:
    """x − centre, in NumPy where it can be, since torch would leave its threads spinning."""
    return x - centre if x.requires_grad else torch.from_numpy(x.numpy() - centre.numpy())
