"""A training step's forward and backward pass: by torch's autograd, or else directly in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.utils import parametrize

from pl_qtsne._kernels.bridge import backpropagate, numbers
from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.blocks import AffineBlock
from pl_qtsne.nn.embedding import QuantumEmbedding

# From a layer's input to its map, and to what sets the parameters' `grad` from that by the map.
Pass = Callable[[Any], tuple[np.ndarray, Callable[[np.ndarray], None]]]


def pass_of(module: torch.nn.Module, gradient: Any = None) -> Pass:
    """The pass through a module, with a gradient estimator if not with its own."""
    if gradient is None and isinstance(module, QuantumEmbedding) and DirectPass.suits(module):
        return DirectPass(module)

    def by_autograd(x: Any) -> tuple[np.ndarray, Callable[[np.ndarray], None]]:
        y = module(x, *[] if gradient is None else [gradient])
        return numbers(y.double()), partial(backpropagate, y)

    return by_autograd


class DirectPass:
    """Chains the pullbacks of a table's default layer. On few rows, torch's graph takes as long."""

    def __init__(self, layer: QuantumEmbedding) -> None:
        self._layer = layer
        inputs: Any = layer.inputs
        with torch.no_grad():
            (self._angles,) = layer.circuits(np.zeros((1, layer.n_features)))
        self._runner = layer.device_spec.runner(layer.n_qubits)
        self._span = inputs.parametrizations.weight[0] if inputs.mixes else None
        self._parameters = [*inputs.parameters(), layer.weights, *layer.network.layers, layer.head]

    @staticmethod
    def suits(layer: QuantumEmbedding) -> bool:
        """Whether it is simulated exactly, and has a network head and angles that are multiples."""
        spec, blocks = layer.device_spec, (layer.circuit.encoding, layer.circuit.ansatz)
        return (
            spec.capabilities.is_native
            and spec.shots is None
            and layer.head_kind == "network"
            and layer.readouts.are_words
            and layer.weights.requires_grad
            and layer.inputs.mixes == parametrize.is_parametrized(layer.inputs)
            and all(isinstance(block, AffineBlock) and block.factor for block in blocks)
        )

    @one_blas_thread()
    def __call__(self, x: torch.Tensor) -> tuple[np.ndarray, Callable[[np.ndarray], None]]:
        layer, span, rows = self._layer, self._span, x.numpy()
        circuit: Any = layer.circuit
        by_input, by_weight = circuit.encoding.factor, circuit.ansatz.factor
        coefficients, weights, *head = map(numbers, self._parameters)
        if span is None:  # each upload scales each column
            features = by_input * np.tile(rows[:, layer.wire_order], len(coefficients))
            varying = features * coefficients.ravel()
        else:
            features = (rows - layer.inputs.centre.numpy()) @ (by_input * span.basis.numpy())
            varying = features @ coefficients
        batch = Batch(self._angles.structure, by_weight * weights.ravel(), varying)
        values, to_angles = self._runner.run_with_pullback(batch)
        if layer.train_shots:
            values += layer.noise(x, values, layer.train_shots)
        y, to_values = layer.network.with_pullback(values, head)

        @one_blas_thread()
        def backward(by_y: np.ndarray) -> None:
            by_values, *by_head = to_values(by_y)
            by_shared, by_varying = to_angles(by_values, self._angles.trainable)
            if span is None:
                by_inputs = np.einsum("ij,ij->j", features, by_varying).reshape(coefficients.shape)
            else:
                by_inputs = features.T @ by_varying + span.decay * coefficients
            gradients = by_inputs, by_weight * by_shared.reshape(weights.shape), *by_head
            for parameter, found in zip(self._parameters, gradients, strict=True):
                parameter.grad = torch.from_numpy(found) if parameter.requires_grad else None

        return y, backward
