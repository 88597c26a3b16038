"""t-SNE's affinities and its loss, as torch modules."""

from typing import Any

import numpy as np
import torch

from pl_qtsne._kernels.bridge import as_matrix, numbers, once_differentiable
from pl_qtsne.errors import InputError
from pl_qtsne.nn.host import HostModule
from pl_qtsne.tsne.affinities import dense_affinities, perplexity_for
from pl_qtsne.tsne.dense_kl import divergence


class PerplexityAffinity(torch.nn.Module):
    """p_ij = (p_j|i + p_i|j) / 2N, with p_j|i ∝ exp(−d_ij² / 2σ_i²).

    Each σ_i makes the perplexity of row i equal to `perplexity`. P is a training target, so it
    carries no gradient.

    Args:
        perplexity: The effective number of neighbours. "auto" is 30, or a third of the other
            points where there are fewer than 91.
        precomputed: Whether the input is a matrix of unsquared distances, and not points. They
            may be infinite.

    Examples:
        >>> from pl_qtsne.nn import PerplexityAffinity
        >>> p = PerplexityAffinity(2)([[0.0], [1.0], [3.0], [7.0]])
        >>> p.shape, round(p.sum().item(), 9)
        (torch.Size([4, 4]), 1.0)
    """

    def __init__(self, perplexity: float | str = "auto", precomputed: bool = False) -> None:
        super().__init__()
        self.perplexity, self.precomputed = perplexity, precomputed

    def forward(self, x: Any) -> torch.Tensor:
        """The (N, N) matrix P, in double precision, which sums to 1."""
        data = as_matrix("x", x).detach()
        p = dense_affinities(data, perplexity_for(self.perplexity, len(data)), self.precomputed)
        return p.to(x.device) if torch.is_tensor(x) else p


class KLLoss(HostModule):
    """KL(P ‖ Q) = Σ_{i≠j} p_ij log(p_ij / q_ij), with q_ij ∝ 1 / (1 + ‖y_i − y_j‖²).

    Call it as `loss(y, affinities)`. It makes no N × N array of its own, and differentiates by
    `y` only.

    Examples:
        >>> import torch
        >>> from pl_qtsne.nn import KLLoss
        >>> uniform = (1 - torch.eye(3)) / 6
        >>> KLLoss()(torch.zeros(3, 2), uniform).abs().item() < 1e-6
        True
    """

    def forward(self, y: Any, affinities: Any) -> torch.Tensor:
        """The divergence of the (N, d) map `y` from the (N, N) affinities."""
        points, targets = as_matrix("y", y), as_matrix("affinities", affinities)
        if (n_points := points.shape[0]) < 2 or targets.shape != (n_points, n_points):
            raise InputError(
                "KLLoss takes (y, affinities) of shapes (N, d) and (N, N) with N of at least 2, "
                f"but they are {tuple(points.shape)} and {tuple(targets.shape)}."
            )
        loss = _Divergence.apply(points, np.ascontiguousarray(numbers(targets)))
        return self._answer(loss, y)


class _Divergence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: torch.Tensor, affinities: np.ndarray) -> Any:
        loss, ctx.gradient = divergence(y.numpy(), affinities)
        return torch.from_numpy(np.array(loss))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        return torch.from_numpy(ctx.gradient * upstream.item()), None
