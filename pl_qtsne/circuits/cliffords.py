"""Moving a circuit's last Clifford gates into the Pauli words that are read after it."""

from collections import defaultdict
from functools import lru_cache, reduce
from itertools import product

import numpy as np

from pl_qtsne.circuits.batch import Structure
from pl_qtsne.circuits.gates import Gate, fixed_matrix
from pl_qtsne.circuits.readouts import PAULIS

_Letters = tuple[str, ...]


def without_last_cliffords(structure: Structure) -> tuple[Structure, np.ndarray]:
    """A shorter structure, and the (words,) signs that turn its values into the given one's."""
    words, signs = [dict(word) for word in structure.words], np.ones(len(structure.words))
    on_wire = defaultdict(set)
    for position, word in enumerate(words):
        for wire in word:
            on_wire[wire].add(position)
    kept: list[Gate] = []
    blocked: set[int] = set()
    for gate in reversed(structure.gates):
        if blocked.intersection(gate.wires) or (images := _images(gate.kind)) is None:
            kept.append(gate)
            blocked.update(gate.wires)
            continue
        for position in set().union(*(on_wire[wire] for wire in gate.wires)):
            letters, sign = images[tuple(words[position].get(wire, "I") for wire in gate.wires)]
            words[position].update(zip(gate.wires, letters, strict=True))
            signs[position] *= sign
            for wire in gate.wires:
                on_wire[wire].add(position)
    moved = tuple(tuple(sorted(item for item in w.items() if item[1] != "I")) for w in words)
    return Structure(structure.n_wires, tuple(reversed(kept)), moved), signs


@lru_cache(maxsize=64)
def _images(kind: Gate) -> dict[_Letters, tuple[_Letters, float]] | None:
    """U†PU for each Pauli word P, as a word and a sign. None unless U is a small Clifford gate."""
    if kind.param_index is not None or len(kind.wires) > 2:
        return None
    unitary, names = fixed_matrix(kind), list(product("IXYZ", repeat=len(kind.wires)))
    paulis = np.array([reduce(np.kron, word) for word in product(PAULIS, repeat=len(kind.wires))])
    factors = np.einsum("pij,qji->pq", unitary.conj().T @ paulis @ unitary, paulis) / len(unitary)
    if np.abs(factors - (whole := factors.real.round())).max() > 1e-14:
        return None
    return {
        name: (names[np.abs(row).argmax()], row.sum())
        for name, row in zip(names, whole, strict=True)
    }
