"""States with their qubits in another order."""

import copy
import warnings

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.errors import TooLargeError
from pl_qtsne.mps.permutation import permuted_mps, transposed
from pl_qtsne.states.arrays import MixedStates, VectorStates
from pl_qtsne.states.base import States
from pl_qtsne.states.circuits import CircuitStates
from pl_qtsne.states.compiled import CompiledStates
from pl_qtsne.states.mps import MAX_DENSE_SITES, MpsStates
from pl_qtsne.states.rotated import RotatedShots
from pl_qtsne.states.shadows import Shadows

_EXACT_BOND = 256  # of any state of `MAX_DENSE_SITES`
_BOND, _TOLERANCE = 64, 1e-8  # for longer chains
_NEGLIGIBLE_LOSS, _MOST_LOSS = 1e-6, 0.1


def permuted(states: States, order: np.ndarray) -> States:
    """States of the same kind, whose qubit k is qubit `order[k]` of the given ones."""
    if isinstance(states, VectorStates):
        return VectorStates(np.ascontiguousarray(transposed(states.vectors, order)))
    if isinstance(states, MixedStates):
        return MixedStates(np.ascontiguousarray(transposed(states.factors, order)))
    if isinstance(states, MpsStates):
        return _permuted_chains(states, order)
    if isinstance(states, RotatedShots):
        bits = [part[..., order] for part in states.bits]
        return RotatedShots(bits, [part[:, order] for part in states.axes])
    if isinstance(states, Shadows):
        twin = copy.copy(states)
        for name in {"codes", "readout"} & vars(states).keys():  # the qubits are their third axis
            setattr(twin, name, getattr(states, name).take(order, axis=2))
        return twin
    positions = np.argsort(order)
    parts = [part.on_wires(positions.tolist(), len(order)) for part in states.preparations()]
    if isinstance(states, CompiledStates):
        return CompiledStates(parts[0], np.array(states.fidelities), positions[states.wire_order])
    return CircuitStates(parts)


def _permuted_chains(states: MpsStates, order: np.ndarray) -> MpsStates:
    is_short = states.n_qubits <= MAX_DENSE_SITES
    bond = _EXACT_BOND if is_short else max(states.bond_dimension, _BOND)
    chains, tolerance = [], 0 if is_short else _TOLERANCE
    for state, tensors in enumerate(states.tensors):
        with one_blas_thread():
            chains.append(permuted_mps(tensors, states.sites[order], bond, tolerance))
        if (lost := 1 - chains[-1].kept) > _MOST_LOSS:
            raise TooLargeError(
                f"State {state} is too entangled in this order for an MPS: at bond dimension "
                f"{bond} it would lose {lost:.0%} of its weight."
            )
    if (lost := 1 - min(chain.kept for chain in chains)) > _NEGLIGIBLE_LOSS:
        warnings.warn(
            f"In this order the states are truncated to bond dimension {bond}, and lose up to "
            f"{lost:.2g} of their weight.",
            stacklevel=5,
        )
    return MpsStates([chain.tensors for chain in chains])
