"""The hidden layers of a network head."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from pl_qtsne._kernels.bridge import numbers, once_differentiable
from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.batch import row_chunks

_BUFFERS = "centre", "spread", "gain", "scale", "offset"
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
        for name, start in zip(_BUFFERS, (zeros, 0.25, 3.0, ones, zeros), strict=True):
            self.register_buffer(name, torch.tensor(start, dtype=torch.float64))

    def forward(self, readouts: torch.Tensor, head: torch.Tensor) -> torch.Tensor:
        """The (rows, outputs) map, from (rows, readouts) values and the last linear map."""
        if torch.is_grad_enabled():
            return _Network.apply(self, readouts, *self.layers, head)
        values, weights = numbers(readouts), [numbers(w) for w in (*self.layers, head)]
        chunks = row_chunks(len(values), 8 * self.width) if len(values) else [slice(0)]
        parts = [self.with_pullback(values[rows], weights)[0] for rows in chunks]
        return torch.from_numpy(np.concatenate(parts))

    @one_blas_thread()
    def with_pullback(
        self, readouts: np.ndarray, weights: list[np.ndarray]
    ) -> tuple[np.ndarray, Callable[[np.ndarray], list[np.ndarray]]]:
        """`forward` in NumPy, for the `weights` of the layers and the head.

        The pullback gives the gradients by the readouts and by each of the weights. torch's
        products would leave threads spinning beside the simulator.
        """
        centre, spread, gain, scale, offset = (numbers(getattr(self, name)) for name in _BUFFERS)
        # Single precision halves a training step, and its error is far below the shot noise.
        precision = np.float32 if self.training else np.float64
        # With h half of a unit's input, silu = h · (1 + tanh h).
        layers = [np.multiply(matrix, 0.5, dtype=precision) for matrix in weights[:-1]]
        head, factor = np.multiply(weights[-1], gain, dtype=precision), 1 / (scale * spread)
        # Each is (units, rows), and ends in a row of ones for the bias.
        inputs = [np.empty((len(m), len(readouts)), precision) for m in (*layers, head)]
        inputs[0][:-1] = ((readouts - (offset + scale * centre)) * factor).T
        sigmoids = []  # twice their values
        for matrix, given, outputs in zip(layers, inputs, inputs[1:], strict=False):
            given[-1] = 1
            halves = np.matmul(matrix.T, given, out=outputs[: self.width])
            sigmoids.append(doubled := np.tanh(halves))
            doubled += 1
            halves *= doubled

        @one_blas_thread()
        def pullback(by_y: np.ndarray) -> list[np.ndarray]:
            flow = by_y.astype(precision)
            gradients, flow = [np.multiply(inputs[-1] @ flow, gain, dtype=float)], head @ flow.T
            for k in reversed(range(len(layers))):
                slopes = 2 - sigmoids[k]
                slopes *= inputs[k + 1][: self.width]
                slopes += sigmoids[k]
                flow *= slopes
                gradients.append(np.multiply(inputs[k] @ flow.T, 0.5, dtype=float))
                flow = layers[k][:-1] @ flow
            return [np.multiply(flow.T, factor, order="C"), *reversed(gradients)]

        return (inputs[-1].T @ head).astype(float), pullback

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


class _Network(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, network: Network, *tensors: torch.Tensor) -> torch.Tensor:
        readouts, *weights = map(numbers, tensors)
        y, ctx.pullback = network.with_pullback(readouts, weights)
        return torch.from_numpy(y)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        return None, *map(torch.from_numpy, ctx.pullback(upstream.numpy()))
