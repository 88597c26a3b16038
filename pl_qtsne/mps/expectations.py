"""Expectation values of Pauli words of any length, in one sweep along the chain."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.readouts import Word
from pl_qtsne.mps.tensors import Mps, Stack, stacks
from pl_qtsne.progress import showing

# With Y = i·(−iY), real states need only real arithmetic. The factors of i are put back at the end.
REAL_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1], [1, 0]], [[1, 0], [0, -1]]])


class _Site(NamedTuple):
    """What happens at a site to the environments, of which each prefix of a word has one."""

    ends: np.ndarray  # (3, words that end here): their position, environment and last Pauli
    sources: list[list[int]]  # for I, X, Y and Z, the environments that go on with it


@showing("Contracting the states")
def pauli_expectations(states: Sequence[Mps], words: Sequence[Word]) -> np.ndarray:
    """The (states, words) expectation values in right-canonical states."""
    sites, values = _schedule(words), np.ones((len(states), len(words)))
    phases = np.array([1j ** sum(pauli == "Y" for _, pauli in word) for word in words])
    for rows, stack in stacks(states, 2**10):
        values[rows] = (_sweep(stack, sites, len(words)) * phases).real
    return values


def _schedule(words: Sequence[Word]) -> list[_Site]:
    ending: dict[int, list[int]] = defaultdict(list)
    last_use: dict[Word, int] = {}
    for position, word in enumerate(words):
        for length, (wire, _) in enumerate(word):
            last_use[word[:length]] = max(last_use.get(word[:length], 0), wire)
        if word:
            ending[word[-1][0]].append(position)
    sites, prefixes = [], list[Word]([()])
    for site in range(1 + max(ending, default=-1)):
        number = {prefix: k for k, prefix in enumerate(prefixes)}
        ends = [(k, number[words[k][:-1]], "IXYZ".index(words[k][-1][1])) for k in ending[site]]
        sources, longer = [], []
        for letter in ((), *(((site, pauli),) for pauli in "XYZ")):
            sources.append([k for p, k in number.items() if last_use.get(p + letter, 0) > site])
            longer += [prefixes[k] + letter for k in sources[-1]]
        sites.append(_Site(np.array(ends, dtype=int).reshape(-1, 3).T, sources))
        prefixes = longer
    return sites


def _sweep(stack: Stack, sites: list[_Site], n_words: int) -> np.ndarray:
    n_states = len(stack[0])
    values = np.ones((n_states, n_words), complex)
    environments = np.ones((n_states, 1, 1, 1))  # state, prefix, bra's bond, ket's bond
    for tensor, ((positions, prefixes, paulis), sources) in zip(stack, sites, strict=False):
        _, left, _, right = tensor.shape
        kets = (REAL_PAULIS[:, None, None] @ tensor).reshape(4, n_states, left, 2 * right)
        bra = tensor.conj()
        closing = (bra.reshape(n_states, left, -1) @ kets.mT).reshape(4, n_states, -1)
        closed = environments.reshape(n_states, -1, left**2) @ closing.transpose(1, 2, 0)
        values[:, positions] = closed[:, prefixes, paulis]
        halves = [
            environments[:, chosen].reshape(n_states, len(chosen) * left, left) @ ket
            for chosen, ket in zip(sources, kets, strict=True)
        ]
        half = np.concatenate(halves, axis=1).reshape(n_states, -1, 2 * left, right)
        environments = bra.reshape(n_states, 1, 2 * left, right).mT @ half
    return values
