"""Overlaps and fidelities of states that a classical computer can hold."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.measure.expectations import simulated
from pl_qtsne.measure.tiles import TiledMatrix
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States

_SIDE = 768
_AMPLITUDES_PER_SIDE = 2**23
_ROUNDING = 1e-15  # what is left of orthogonal states' product, whose logarithm would be noise


def exact_overlaps(states: States) -> TiledMatrix:
    """Tr(ρ_i ρ_j), which is |⟨ψ_i|ψ_j⟩|² for pure states."""
    if isinstance(states, MixedStates):
        return TiledMatrix(np.inner, [states.coordinates], _SIDE)
    tables = [simulated(factor) for factor in _tensor_factors(states.preparations())]
    tables = [vectors if vectors.imag.any() else vectors.real for vectors in tables]
    widest = max(vectors.shape[1] for vectors in tables)
    side = min(max(_AMPLITUDES_PER_SIDE // widest, 8), _SIDE)
    return TiledMatrix(_squared_products, tables, side, diagonal=1)


def exact_fidelities(states: States) -> TiledMatrix:
    """(Tr √(√ρ σ √ρ))², which is the squared trace norm of A†B for ρ = AA† and σ = BB†."""
    if isinstance(states, MixedStates) and not states.are_pure:
        side = min(max(len(states) // 16, 1), _SIDE)  # tiles on the diagonal do their work twice
        return TiledMatrix(_squared_trace_norms, [states.factors], side, diagonal=1)
    return exact_overlaps(states)


def _squared_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    sizes = np.abs(np.conjugate(left, order="C") @ np.ascontiguousarray(right).T)
    sizes[sizes < _ROUNDING] = 0
    return np.square(sizes, out=sizes)


def _squared_trace_norms(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.array([np.linalg.svdvals(a.conj().T @ right).sum(axis=1) ** 2 for a in left])


def _tensor_factors(parts: list[Preparation]) -> Iterator[list[Preparation]]:
    """Circuits split into the sets of wires that no gate joins, so that width costs nothing."""
    if parts[0].amplitudes is not None:
        yield parts
        return
    joined = DisjointSet(range(parts[0].n_wires))
    for wires in {gate.wires for part in parts for gate in part.gates}:
        for wire in wires[1:]:
            joined.merge(wires[0], wire)
    # Small sets are merged, since a pass over all pairs costs as much as dozens of amplitudes do.
    merged: list[list[int]] = [[]]
    for subset in sorted(joined.subsets(), key=len):
        if merged[-1] and len(merged[-1]) + len(subset) > 5:
            merged.append([])
        merged[-1] += subset
    for chosen in merged:
        yield [part.only_on(sorted(chosen)) for part in parts]
