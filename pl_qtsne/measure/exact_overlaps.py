"""Overlaps and fidelities of states that a classical computer can hold."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.measure.expectations import simulated
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States


def exact_overlaps(states: States) -> np.ndarray:
    """Tr(ρ_i ρ_j), which is |⟨ψ_i|ψ_j⟩|² for pure states."""
    if isinstance(states, MixedStates):
        flat = states.density_matrices.reshape(len(states), -1).view(float)
        return flat @ flat.T
    overlaps = np.ones((len(states), len(states)))
    for factor in _tensor_factors(states.preparations()):
        vectors = simulated(factor)
        if not vectors.imag.any():
            vectors = np.ascontiguousarray(vectors.real)
        for rows in row_chunks(len(states), len(states)):
            products = vectors[rows].conj() @ vectors[rows.start :].T
            overlaps[rows, rows.start :] *= np.square(np.abs(products))
    np.fill_diagonal(overlaps, 1)
    return _mirrored(overlaps)


def uhlmann_fidelities(states: MixedStates) -> np.ndarray:
    """(Tr √(√ρ σ √ρ))², which is the squared trace norm of A†B for ρ = AA† and σ = BB†."""
    factors = states.factors
    fidelities = np.eye(len(states))
    for row in range(len(states) - 1):
        products = factors[row].conj().T @ factors[row + 1 :]
        fidelities[row, row + 1 :] = np.linalg.svd(products, compute_uv=False).sum(axis=1) ** 2
    return _mirrored(fidelities)


def _mirrored(matrix: np.ndarray) -> np.ndarray:
    """Copy the upper triangle to the lower one, in place."""
    for rows in row_chunks(len(matrix), len(matrix)):
        corner = np.triu(matrix[rows, rows])
        matrix[rows, rows] = corner + np.triu(corner, 1).T
        matrix[rows.stop :, rows] = matrix[rows, rows.stop :].T
    return matrix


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
