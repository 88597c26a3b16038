"""The paper's encoding, ansatz and readouts (section IV.1), and shallower layers for shadows."""

from collections.abc import Iterable, Sequence

import pennylane as qp
from pennylane.typing import TensorLike

_SMALL = 0.1  # radians for a weight of 1: on shadows, large turns spread a word over noisier ones


def ry_encoding(x: TensorLike, wires: Sequence[int]) -> None:
    """U_in(x) = Ry(x_1) ⊗ … ⊗ Ry(x_d), where the paper's Ry(t) = exp(itY/2) is `qp.RY(-t)`.

    Examples:
        >>> import numpy as np
        >>> import pennylane as qp
        >>> from pl_qtsne.circuits import ry_encoding
        >>> print(qp.draw(ry_encoding)(np.array([0.1, 0.2]), wires=[0, 1]))
        0: ──RY(-0.10)─┤
        1: ──RY(-0.20)─┤
    """
    for k, wire in enumerate(wires):
        qp.RY(-x[..., k], wires=wire)


def paper_layer(weights: TensorLike, wires: Sequence[int]) -> None:
    """U_2 U_1 of Eq. 11, with weights of shape (2, wires, 2).

    Each half is RY then RZ on every wire, then CZ on the even (U_1) or odd (U_2) pairs of a chain.

    Examples:
        >>> import numpy as np
        >>> import pennylane as qp
        >>> from pl_qtsne.circuits import paper_layer
        >>> print(qp.draw(paper_layer, decimals=None)(np.zeros((2, 3, 2)), wires=[0, 1, 2]))
        0: ──RY──RZ─╭●───RY──RZ────┤
        1: ──RY──RZ─╰Z───RY──RZ─╭●─┤
        2: ──RY──RZ──RY──RZ─────╰Z─┤
    """
    for half in range(2):
        _rotations(weights[half], wires)
        for k in range(half, len(wires) - 1, 2):
            qp.CZ(wires=[wires[k], wires[k + 1]])


def local_layer(weights: TensorLike, wires: Sequence[int]) -> None:
    """Small RY and RZ rotations of each wire, with weights (wires, 2). Pauli weight is preserved.


    Examples:
        >>> import numpy as np
        >>> import pennylane as qp
        >>> from pl_qtsne.circuits.library import local_layer
        >>> print(qp.draw(local_layer)(np.array([[1.0, 2.0]]), wires=[0]))
        0: ──RY(0.10)──RZ(0.20)─┤
    """
    _rotations(_SMALL * weights, wires)


def pair_layer(weights: TensorLike, wires: Sequence[int]) -> None:
    """`local_layer`, then small XX and YY rotations of the even pairs. Weights are (wires, 3).

    A readout's light cone stays within the pairs that it touches.

    Examples:
        >>> import numpy as np
        >>> import pennylane as qp
        >>> from pl_qtsne.circuits.library import pair_layer
        >>> print(qp.draw(pair_layer, decimals=None)(np.zeros((2, 3)), wires=[0, 1]))
        0: ──RY──RZ─╭IsingXX─╭IsingYY─┤
        1: ──RY──RZ─╰IsingXX─╰IsingYY─┤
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
    """The observables X on each wire. They commute, so one circuit measures them all.

    Examples:
        >>> from pl_qtsne.circuits import x_readouts
        >>> x_readouts([0, 2])
        [X(0), X(2)]
    """
    return [qp.X(wire) for wire in wires]
