"""The hidden layers of a network head."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch

from pl_qtsne._kernels.bridge import numbers, once_differentiable
from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.batch import row_chunks

_DAMPING_SPREAD = 0.05  # by how much a readout's damping is expected to differ from the mean


class Network(torch.nn.Module):
    """y = gain · silu(silu(z · W₀ + b₀) · W₁ + b₁) · head, with z = (readouts − centre) / spread.

    A device that reads scale · v + offset for a readout of value v has that undone first.
    """

    centre: torch.Tensor
    spread: torch.Tensor
    gain: torch.Tensor
    scale: torch.Tensor
    offset: torch.Tensor

    def __init__(self, n_readouts: int, width: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.width = width
        # The last row of each matrix is its bias.
        self.layers = torch.nn.ParameterList(
            torch.tensor(rng.uniform(-1, 1, (n_in + 1, n_out)) / np.sqrt(n_in))
            for n_in, n_out in pairwise((n_readouts, width, width))
        )
        zeros, ones = np.zeros(n_readouts), np.ones(n_readouts)
        starts = {"centre": zeros, "spread": 0.25, "gain": 3.0, "scale": ones, "offset": zeros}
        for name, start in starts.items():
            self.register_buffer(name, torch.tensor(start, dtype=torch.float64))

    def forward(self, readouts: torch.Tensor, head: torch.Tensor) -> torch.Tensor:
        """The (rows, outputs) map, from (rows, readouts) values and the last linear map."""
        centre, spread, scale, offset = map(
            numbers, (self.centre, self.spread, self.scale, self.offset)
        )
        affine = offset + scale * centre, 1 / (scale * spread), float(self.gain)
        # Single precision halves a training step, and its error is far below the shot noise.
        precision = np.float32 if self.training else np.float64
        if torch.is_grad_enabled():
            return _Network.apply(readouts, *self.layers, head, affine, precision)
        values, weights = numbers(readouts), [numbers(w) for w in (*self.layers, head)]
        chunks = row_chunks(len(values), 8 * self.width) if len(values) else [slice(0)]
        parts = [_forward(values[rows], weights, affine, precision)[0] for rows in chunks]
        return torch.from_numpy(np.concatenate(parts))

    @torch.no_grad()
    def normalize(self, readouts: np.ndarray, spread: float, gain: float) -> None:
        """Centre the inputs on these (rows, readouts) values, and set both scales."""
        self.centre.copy_(torch.from_numpy(readouts.mean(axis=0)))
        self.spread.fill_(spread)
        self.gain.fill_(gain)

    @torch.no_grad()
    def calibrate(self, measured: np.ndarray, exact: np.ndarray, shots: int) -> None:
        """Fit `scale` and `offset` to a device's (rows, readouts) values, by ridge regression."""
        centred, ridge = exact - exact.mean(axis=0), 1 / (shots * _DAMPING_SPREAD**2)
        products, squares = (centred * measured).sum(axis=0), np.square(centred).sum(axis=0)
        common = (products.sum() + ridge) / (squares.sum() + ridge)
        scale = ((products + ridge * common) / (squares + ridge)).clip(0.02)
        self.scale.copy_(torch.from_numpy(scale))
        self.offset.copy_(torch.from_numpy((measured - scale * exact).mean(axis=0)))


@one_blas_thread()
def _forward(
    values: np.ndarray, weights: list[np.ndarray], affine: Any, precision: Any
) -> tuple[np.ndarray, list[Any], list[Any]]:
    """The outputs, each layer's inputs, and twice each hidden layer's sigmoids."""
    centre, factor, gain = affine
    inputs, sigmoids = [((values - centre) * factor).astype(precision)], []
    for matrix in weights[:-1]:
        halved = np.multiply(matrix, 0.5, dtype=precision)
        halves = inputs[-1] @ halved[:-1]
        halves += halved[-1]
        sigmoids.append(doubled := np.tanh(halves))
        doubled += 1
        inputs.append(np.multiply(halves, doubled, out=halves))
    return gain * (inputs[-1] @ weights[-1].astype(precision)).astype(float), inputs, sigmoids


class _Network(torch.autograd.Function):
    """In NumPy, since torch's products would leave threads spinning beside the simulator."""

    @staticmethod
    def forward(ctx: Any, readouts: torch.Tensor, *arguments: Any) -> torch.Tensor:
        *weights, ctx.affine, ctx.precision = arguments
        ctx.weights = [matrix.numpy().astype(ctx.precision) for matrix in weights]
        y, ctx.inputs, ctx.sigmoids = _forward(readouts.numpy(), ctx.weights, *arguments[-2:])
        return torch.from_numpy(y)

    @staticmethod
    @once_differentiable
    @one_blas_thread()
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        (_, factor, gain), (*layers, head) = ctx.affine, ctx.weights
        flow = (gain * upstream.numpy()).astype(ctx.precision)
        gradients, flow = [ctx.inputs[-1].T @ flow], flow @ head.T
        for k in reversed(range(len(layers))):
            slopes = 2 - ctx.sigmoids[k]  # twice those of SiLU, in the end
            slopes *= ctx.inputs[k + 1]
            slopes += ctx.sigmoids[k]
            flow *= slopes
            by_bias = np.ones(len(flow), flow.dtype) @ flow
            gradients.append(0.5 * np.vstack([ctx.inputs[k].T @ flow, by_bias]))
            flow = flow @ (0.5 * layers[k][:-1].T)
        found = (torch.from_numpy(g.astype(float)) for g in (flow * factor, *gradients[::-1]))
        return *found, None, None
