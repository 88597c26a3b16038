"""The optional parts of a head: a shallow hidden layer, and a trained scale."""

from typing import Self

import numpy as np
import torch

from pl_qtsne._kernels.linear import linear
from pl_qtsne.errors import InputError, require_choice, require_count, require_positive


class HiddenLayer(torch.nn.Module):
    """tanh((readouts − centre) / spread · weight + bias).

    In training the centre and the spread are the batch's own, and afterwards the last batch's.
    """

    width = 64
    centre: torch.Tensor
    spread: torch.Tensor

    def __init__(self, n_readouts: int, rng: np.random.Generator) -> None:
        super().__init__()
        weight = rng.normal(0, 0.3, (n_readouts, self.width))
        self.weight = torch.nn.Parameter(torch.tensor(weight))
        self.bias = torch.nn.Parameter(torch.zeros(self.width, dtype=torch.float64))
        self.register_buffer("centre", torch.zeros(n_readouts, dtype=torch.float64))
        self.register_buffer("spread", torch.tensor(1.0, dtype=torch.float64))

    def forward(self, readouts: torch.Tensor) -> torch.Tensor:
        centre, spread = self.centre, self.spread
        if self.training and len(readouts) > 1:
            centre = readouts.mean(dim=0)
            spread = ((readouts - centre).square().sum() / len(readouts) + 1e-16).sqrt()
            self.centre, self.spread = centre.detach(), spread.detach()
        return torch.tanh(linear(readouts - centre, self.weight / spread) + self.bias)


class TrainedScale(torch.nn.Module):
    """a = exp(log_scale), times a factor for each training point in the per-point form a_i."""

    def __init__(self, n_points: int | None) -> None:
        super().__init__()
        self.n_points = n_points
        self.log_scale = torch.nn.Parameter(torch.zeros(1, dtype=torch.float64))
        if n_points is not None:
            self.log_factors = torch.nn.Parameter(torch.zeros(n_points, 1, dtype=torch.float64))

    @classmethod
    def for_setting(cls, scale: float | str | None, n_points: int | None) -> Self | None:
        if scale == "per_point":
            return cls(require_count("With scale='per_point', n_points", n_points))
        return cls(None) if scale == "trained" else None

    def forward(self, n_rows: int) -> torch.Tensor:
        if self.n_points is None:
            return self.log_scale.exp()
        if n_rows != self.n_points:
            raise cannot_place_new_points()
        return (self.log_scale + self.log_factors).exp()

    def values(self) -> float | np.ndarray:
        scales = self(self.n_points or 0).numpy(force=True).ravel()
        return scales if self.n_points else float(scales[0])


def require_scale(scale: object) -> float | str | None:
    """Return `scale` if it is None, a positive number or the name of a trained form."""
    if isinstance(scale, str):
        return require_choice("A scale that is no number", scale, ("trained", "per_point"))
    return None if scale is None else require_positive("scale", scale)


def cannot_place_new_points() -> InputError:
    return InputError(
        "With scale='per_point' each training point has a scale of its own, so the map cannot "
        "place new points. The training points are in embedding_. For transform, fit with "
        "scale='trained' or scale=None."
    )
