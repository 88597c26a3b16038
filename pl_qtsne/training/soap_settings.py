"""The first weights and the learning rates with which SOAP trains a network head's layer."""

import math
from typing import NamedTuple

import torch

from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.embedding import QuantumEmbedding


class _Factors(NamedTuple):
    """Of a tensor's first weights, and of its learning rate."""

    start: float
    rate: float


_FOR_TABLES = {
    "inputs.weight": _Factors(1.0, 6.5),
    "inputs.parametrizations.weight.original": _Factors(1.7, 6.5),
    "weights": _Factors(1.0, 1.1),
    "hidden.layers.0": _Factors(2.2, 3.2),
    "hidden.layers.1": _Factors(1.5, 1.2),
    "head": _Factors(1.0, 0.33),
}
_FOR_STATES = {
    "weights": _Factors(1.0, 0.55),
    "hidden.layers.0": _Factors(2.0, 0.25),
    "hidden.layers.1": _Factors(1.5, 0.1),
    "head": _Factors(1.0, 0.08),
}
_STEPS_OF_A_SHORT_FIT, _STRETCH_OF_BATCHES = 200, 2


@torch.no_grad()
def scale_first_weights(layer: CircuitMap) -> None:
    """Scale the trained tensors of a new layer."""
    for name, weights in layer.named_parameters():
        if weights.requires_grad:
            weights.mul_(_factors(layer)[name].start)


def rate_factors(layer: CircuitMap) -> dict[str, float]:
    """Each tensor's learning rate, as a multiple of the fit's."""
    return {name: factors.rate for name, factors in _factors(layer).items()}


def stretch_for(n_steps: int, in_batches: bool) -> float:
    """By how much a long or a noisy fit takes shorter steps, and averages gradients for longer."""
    return max(_STRETCH_OF_BATCHES if in_batches else 1, math.sqrt(n_steps / _STEPS_OF_A_SHORT_FIT))


def _factors(layer: CircuitMap) -> dict[str, _Factors]:
    return _FOR_TABLES if isinstance(layer, QuantumEmbedding) else _FOR_STATES
