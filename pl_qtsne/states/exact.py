"""Amplitudes, expectation values and overlaps of prepared states, by state-vector simulation."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pl_qtsne.circuits.batch import Batch, row_chunks
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import require_memory
from pl_qtsne.progress import showing
from pl_qtsne.simulator.simulation import Simulation, require_room_for
from pl_qtsne.states.base import Estimates
from pl_qtsne.states.tiles import MAX_SIDE, TiledMatrix

_AMPLITUDES_PER_SIDE = 2**23
_ROUNDING = 1e-15  # what is left of orthogonal states' product, whose logarithm would be noise


def amplitudes_of(parts: Sequence[Preparation]) -> np.ndarray:
    """The (states, 2**wires) amplitudes of all preparations of a set."""
    if parts[0].amplitudes is not None and not parts[0].gates:
        return parts[0].amplitudes
    n_states, n_wires = sum(len(part.rows) for part in parts), parts[0].n_wires
    require_room_for(n_wires, n_states)
    amplitudes = np.empty((n_states, 2**n_wires), dtype=complex)
    for part in parts:
        for rows in row_chunks(len(part.rows), 2**n_wires):
            amplitudes[part.rows[rows]] = Simulation(part.take(rows).batch()).states
    return amplitudes


@showing("Measuring the states")
def run_preparations(
    parts: Sequence[Preparation],
    words: tuple[Word, ...],
    shots: int | None = None,
    run: Callable[[Batch], np.ndarray] = lambda batch: Simulation(batch).values,
) -> Estimates:
    """The (states, words) expectation values, from `run` of each batch. By default exact."""
    n_states = sum(len(part.rows) for part in parts)
    require_memory(32 * n_states * len(words), "Measuring the states", "Take fewer of them.")
    means = np.empty((n_states, len(words)))
    for part in parts:
        for rows in row_chunks(len(part.rows), 0 if part.amplitudes is None else 2**part.n_wires):
            means[part.rows[rows]] = run(part.take(rows).batch(words, shots))
    return Estimates(means, np.broadcast_to(float(shots or np.inf), means.shape))


def pure_overlaps(parts: list[Preparation]) -> TiledMatrix:
    """The (N, N) matrix |⟨ψ_i|ψ_j⟩|² of prepared states."""
    tables = [amplitudes_of(factor) for factor in _tensor_factors(parts)]
    tables = [vectors if vectors.imag.any() else vectors.real for vectors in tables]
    widest = max(vectors.shape[1] for vectors in tables)
    side = min(max(_AMPLITUDES_PER_SIDE // widest, 8), MAX_SIDE)
    return TiledMatrix(_squared_products, tables, side, diagonal=1)


def joined_wires(parts: list[Preparation]) -> list[set[int]]:
    """The sets of wires that gates join, directly or through other wires."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    joined = DisjointSet(range(parts[0].n_wires))
    for wires in {gate.wires for part in parts for gate in part.gates}:
        for wire in wires[1:]:
            joined.merge(wires[0], wire)
    return joined.subsets()


def _squared_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    sizes = np.abs(np.conjugate(left, order="C") @ np.ascontiguousarray(right).T)
    sizes[sizes < _ROUNDING] = 0
    return np.square(sizes, out=sizes)


def _tensor_factors(parts: list[Preparation]) -> Iterator[list[Preparation]]:
    """Split the circuits into sets of wires that no gate joins, to be simulated separately."""
    if parts[0].amplitudes is not None:
        yield parts
        return
    # Small sets are merged, since a pass over all pairs costs as much as dozens of amplitudes do.
    merged: list[list[int]] = [[]]
    for subset in sorted(joined_wires(parts), key=len):
        if merged[-1] and len(merged[-1]) + len(subset) > 5:
            merged.append([])
        merged[-1] += subset
    for chosen in merged:
        yield [part.only_on(sorted(chosen)) for part in parts]
