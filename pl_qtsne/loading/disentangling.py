"""What is left of an MPS once a circuit is undone. A new first layer is fitted to that state."""

import numpy as np

from pl_qtsne.loading import blocks
from pl_qtsne.loading.layout import Layout
from pl_qtsne.mps.permutation import CentredMps, Truncation
from pl_qtsne.mps.tensors import Mps

_RULE = Truncation(max_bond=24, cutoff=1e-7)


def disentangled(tensors: Mps, layout: Layout, gates: np.ndarray) -> Mps:
    """The right-canonical, truncated U†|ψ⟩ for the circuit U with these (gates, 2, 2) gates."""
    chain, block = CentredMps(tensors), np.empty((4, 4), gates.dtype)
    # Within a layer the two arms commute, so each is undone in one pass from its end inwards.
    offsets = layout.bonds - layout.centre
    for k in np.lexsort((-np.abs(offsets), offsets > 0, offsets == 0, -layout.layers)):
        bond = int(layout.bonds[k])
        blocks.multiply(gates, layout.firsts[k], layout.sizes[k], 0, block)
        pair = chain.pair(bond)
        right = pair.shape[1] // 2
        undone = block.conj().T @ pair.reshape(-1, 4, right)
        chain.tensors[bond] = undone.reshape(-1, 2, 2 * right)
        chain.tensors[bond + 1], chain.centre = np.eye(2 * right).reshape(-1, 2, right), bond
        chain.cut(bond, _RULE, swap=False, rightwards=bond < layout.centre)
    chain.move_centre(0)
    return [gate.conj().T @ tensor for gate, tensor in zip(gates, chain.tensors, strict=False)]
