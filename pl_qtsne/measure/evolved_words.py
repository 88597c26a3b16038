"""Pauli words before a circuit, as sums of Pauli words within their light cones.

After a circuit U, a word P has the value <U†PU>. The coefficients of U†PU come from running the
cone's gates on 4^k product states that span all matrices. Parts of P whose cones are apart are
evolved by themselves, and their coefficients multiply.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.light_cone import cones_by_word, separate_parts, without_idle_wires
from pl_qtsne.simulator.simulation import Simulation

# |0⟩, |1⟩, |+⟩ and |+i⟩, and the factors of I, X, Y and Z in a matrix from its values in them.
_PROBES = np.array([[1, 0], [0, 1], [0.5**0.5, 0.5**0.5], [0.5**0.5, 0.5**0.5 * 1j]])
_TO_PAULIS = np.linalg.inv([[1, 0, 0, 1], [1, 0, 0, -1], [1, 1, 0, 0], [1, 0, 1, 0]])

Wires = tuple[int, ...]
# From the gradient by each group's coefficients to the gradient by the angles.
CoefficientPullback = Callable[[Iterable[np.ndarray]], np.ndarray]


class WordGroup(NamedTuple):
    """Pauli words whose parts have the same light cones."""

    members: list[int]  # their positions
    wires: Wires  # of one cone after another
    parts: list[tuple[int, np.ndarray]]  # for each cone, its number and the words' parts in it


class EvolvedWords:
    """The words of a structure in `groups`, and the `cones` of their parts, each on its wires."""

    def __init__(self, structure: Structure) -> None:
        factors = separate_parts(structure)
        parts = tuple(dict.fromkeys(part for word in factors for part in word))
        masks = cones_by_word(structure._replace(words=parts)).wires
        wires_of = dict(zip(parts, map(wires_in, masks), strict=True))
        in_cone, alike = defaultdict(list), defaultdict(list)
        for part in parts:
            in_cone[wires_of[part]].append(part)
        for position, word in enumerate(factors):
            word.sort(key=wires_of.__getitem__)
            alike[tuple(wires_of[part] for part in word)].append(position)

        number = {wires: k for k, wires in enumerate(in_cone)}
        self.groups = []
        for cones, members in alike.items():
            places = [
                (number[wires], np.array([in_cone[wires].index(factors[m][k]) for m in members]))
                for k, wires in enumerate(cones)
            ]
            self.groups.append(WordGroup(members, sum(cones, ()), places))
        self.cones = [
            without_idle_wires(structure._replace(words=tuple(own))) for own in in_cone.values()
        ]

    def coefficients(self, angles: np.ndarray) -> tuple[Iterator[np.ndarray], CoefficientPullback]:
        """Each group's (members, 4**wires) coefficients, in base 4 over I, X, Y, Z."""
        simulations = [_on_probes(cone, angles) for cone in self.cones]
        evolved = [_on_each_wire(_TO_PAULIS, simulation.values).T for simulation in simulations]
        factors = [[evolved[cone][parts] for cone, parts in g.parts] for g in self.groups]

        def pullback(by_coefficients: Iterable[np.ndarray]) -> np.ndarray:
            by_evolved = [np.zeros(coefficients.shape) for coefficients in evolved]
            for group, own, by_product in zip(self.groups, factors, by_coefficients, strict=True):
                for (cone, parts), by_factor in zip(
                    group.parts, _by_factors(by_product, own), strict=True
                ):
                    np.add.at(by_evolved[cone], parts, by_factor)
            by_angles = np.zeros_like(angles)
            for simulation, gradients in zip(simulations, by_evolved, strict=True):
                by_angles += simulation.gradient(_on_each_wire(_TO_PAULIS.T, gradients.T)).shared
            return by_angles

        return map(_product, factors), pullback


def wires_in(mask: int) -> Wires:
    """The positions of the bits that are set."""
    return tuple(wire for wire in range(mask.bit_length()) if mask >> wire & 1)


def _on_probes(cone: Structure, angles: np.ndarray) -> Simulation:
    probes = _probes(cone.n_wires)
    return Simulation(Batch(cone, angles, np.zeros((len(probes), 0)), probes), differentiable=True)


@lru_cache(maxsize=8)
def _probes(n_wires: int) -> np.ndarray:
    return np.kron(_probes(n_wires - 1), _PROBES) if n_wires > 1 else _PROBES


def _on_each_wire(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(matrix ⊗ … ⊗ matrix) @ values."""
    shape, before = values.shape, 1
    while before < shape[0]:
        values, before = matrix @ values.reshape(before, 4, -1), 4 * before
    return values.reshape(shape)


def _product(factors: list[np.ndarray]) -> np.ndarray:
    """The Kronecker product, row by row."""
    return reduce(lambda b, a: (a[:, :, None] * b[:, None]).reshape(len(a), -1), factors[::-1])


def _by_factors(by_product: np.ndarray, factors: list[np.ndarray]) -> list[np.ndarray]:
    """The gradient with respect to each factor, given the gradient with respect to `_product`."""
    first, *others = factors
    if not others:
        return [by_product]
    matrices = by_product.reshape(*first.shape, -1)
    by_first, by_others = matrices @ _product(others)[..., None], first[:, None] @ matrices
    return [by_first[..., 0], *_by_factors(by_others[:, 0], others)]
