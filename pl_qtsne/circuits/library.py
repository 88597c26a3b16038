"""The paper's encoding, ansatz and readouts (section IV.1), and shallower layers for shadows."""

from collections.abc import Iterable, Sequence

import pennylane as qp
from pennylane.typing import TensorLike

_SMALL = 0.1  # radians for a weight of 1: on shadows, large turns spread a word over noisier ones


def ry_encoding(x: TensorLike, wires: Sequence[int]) -> None:
    """U_in(x) = Ry(x_1) ⊗ … ⊗ Ry(x_d), where the paper's Ry(t) = exp(itY/2) is `qp.RY(-t)`."""
    for k, wire in enumerate(wires):
        qp.RY(-x[..., k], wires=wire)


def paper_layer(weights: TensorLike, wires: Sequence[int]) -> None:
    """U_2 U_1 of Eq. 11, with weights of shape (2, wires, 2).

    Each half is RY then RZ on every wire, then CZ on the even (U_1) or odd (U_2) pairs of a chain.
    """
    for half in range(2):
        _rotations(weights[half], wires)
        for k in range(half, len(wires) - 1, 2):
            qp.CZ(wires=[wires[k], wires[k + 1]])


def local_layer(weights: TensorLike, wires: Sequence[int]) -> None:
    """Small turns of each wire, with weights of shape (wires, 2). It keeps a word's weight."""
    _rotations(_SMALL * weights, wires)


def pair_layer(weights: TensorLike, wires: Sequence[int]) -> None:
    """`local_layer`, then small XX and YY turns of the even pairs. Weights have shape (wires, 3).

    A readout's light cone stays within the pairs that it touches.
    """
    local_layer(weights, wires)
    for k in range(0, len(wires) - 1, 2):
        qp.IsingXX(_SMALL * weights[k, 2], wires=[wires[k], wires[k + 1]])
        qp.IsingYY(_SMALL * weights[k + 1, 2], wires=[wires[k], wires[k + 1]])


def _rotations(weights: TensorLike, wires: Sequence[int]) -> None:
    for k, wire in enumerate(wires):
        qp.RY(weights[k, 0], wires=wire)
        qp.RZ(weights[k, 1], wires=wire)


WEIGHT_SHAPES = (
    (paper_layer, lambda n_wires: (2, n_wires, 2)),
    (local_layer, lambda n_wires: (n_wires, 2)),
    (pair_layer, lambda n_wires: (n_wires, 3)),
)


def x_readouts(wires: Iterable[int]) -> list[qp.operation.Operator]:
    """X on each of the wires. They commute, so one circuit reads them all."""
    return [qp.X(wire) for wire in wires]
