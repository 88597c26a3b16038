"""The built-in encoding, ansatz and readouts (Kawase, Mitarai and Fujii, section IV.1)."""

from collections.abc import Iterable, Sequence

import pennylane as qp
from pennylane.typing import TensorLike


def ry_encoding(x: TensorLike, wires: Sequence[int]) -> None:
    """U_in(x) = Ry(x_1) ⊗ … ⊗ Ry(x_d), where the paper's Ry(t) = exp(itY/2) is `qp.RY(-t)`."""
    for k, wire in enumerate(wires):
        qp.RY(-x[..., k], wires=wire)


def paper_layer(weights: TensorLike, wires: Sequence[int]) -> None:
    """U_2 U_1 of Eq. 11, with weights of shape (2, wires, 2).

    Each half is RY then RZ on every wire, then CZ on the even (U_1) or odd (U_2) pairs of a chain.
    """
    for half in range(2):
        for k, wire in enumerate(wires):
            qp.RY(weights[half, k, 0], wires=wire)
            qp.RZ(weights[half, k, 1], wires=wire)
        for k in range(half, len(wires) - 1, 2):
            qp.CZ(wires=[wires[k], wires[k + 1]])


def x_readouts(wires: Iterable[int]) -> list[qp.operation.Operator]:
    """X on each of the wires. They commute, so one circuit reads them all."""
    return [qp.X(wire) for wire in wires]
