"""Splitting a wide, shallow circuit into light cones that are simulated one at a time."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pl_qtsne.circuits.batch import Structure
from pl_qtsne.circuits.light_cone import (
    cones_by_word,
    separate_parts,
    without_idle_gates,
    without_idle_wires,
)
from pl_qtsne.simulator.program import Program

_COST_OF_A_CONE = 2000  # the call of a kernel, as gates on one amplitude of a typical batch


class Products:
    """Expectation values of Pauli words as products of factors with disjoint light cones."""

    def __init__(self, factors: list[list[int]], n_parts: int) -> None:
        most = max(map(len, factors))
        self._columns = np.array([row + [n_parts] * (most - len(row)) for row in factors]).T
        cells = np.ones(self._columns.size), (self._columns.ravel(), range(self._columns.size))
        self._sums = sparse.csr_array(cells, shape=(n_parts + 1, self._columns.size))[:-1]

    def values(self, parts: np.ndarray) -> np.ndarray:
        """The (rows, words) values, from the (rows, parts) ones."""
        return np.ascontiguousarray(self._factors(parts).prod(axis=0).T)

    def pull_back(self, parts: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
        """The (rows, parts) gradient, given the (rows, words) gradient with respect to `values`."""
        factors = self._factors(parts)
        others = [np.delete(factors, k, axis=0).prod(axis=0) for k in range(len(factors))]
        return (self._sums @ (np.array(others) * cotangents.T).reshape(-1, len(parts))).T

    def _factors(self, parts: np.ndarray) -> np.ndarray:
        return np.vstack([parts.T, np.ones(len(parts))])[self._columns]


class Cones(NamedTuple):
    """Programs that fill `n_values` columns: the structure's words, or else their factors."""

    programs: list[Program]
    n_values: int
    products: Products | None = None


@lru_cache(maxsize=256)
def cones_of(structure: Structure, from_zero: bool) -> Cones:
    """Compile a structure. Only a circuit that starts in |0…0⟩ and reads words can be split."""
    n_words = len(structure.words)
    if not (from_zero and n_words):
        seen = without_idle_gates(structure) if n_words else structure
        return Cones([Program(seen, from_zero, list(range(n_words)))], n_words)
    factors = separate_parts(structure)
    column = {part: k for k, part in enumerate(dict.fromkeys(p for ps in factors for p in ps))}
    parts = tuple(column)
    programs = [
        Program(
            without_idle_wires(structure._replace(words=tuple(parts[k] for k in group))),
            True,
            group,
        )
        for group in _groups(structure._replace(words=parts))
    ]
    if parts == structure.words:
        return Cones(programs, n_words)
    products = Products([[column[part] for part in word] for word in factors], len(parts))
    return Cones(programs, len(parts), products)


def _groups(structure: Structure) -> list[list[int]]:
    """Partition the words into jointly simulated groups, greedily by estimated cost."""

    def cost(wires: int, gates: int) -> int:
        return _COST_OF_A_CONE + (gates.bit_count() + 2 << wires.bit_count())

    cones = cones_by_word(structure)
    groups: list[tuple[int, int, list[int]]] = []
    for k in sorted(range(len(structure.words)), key=lambda k: -cones.wires[k].bit_count()):
        wires, gates = cones.wires[k], cones.gates[k]
        extras = [cost(wires | w, gates | g) - cost(w, g) for w, g, _ in groups]
        if extras and min(extras) <= cost(wires, gates):
            w, g, members = groups.pop(extras.index(min(extras)))
            groups.append((wires | w, gates | g, [*members, k]))
        else:
            groups.append((wires, gates, [k]))
    all_wires = all_gates = 0
    for wires, gates, _ in groups:
        all_wires, all_gates = all_wires | wires, all_gates | gates
    if cost(all_wires, all_gates) <= sum(cost(wires, gates) for wires, gates, _ in groups):
        return [list(range(len(structure.words)))]
    return [members for *_, members in groups]
