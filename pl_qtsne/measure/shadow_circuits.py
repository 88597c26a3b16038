"""Expectation values after a circuit, estimated from the classical shadows of its inputs.

After a circuit U, a word P has the value <U†PU>, and U†PU is a sum of words within P's light cone.
Its coefficients come from running the cone's gates on 4^k product states that span all matrices.
Parts of P whose cones are apart are evolved by themselves, and their coefficients multiply.
"""

from collections import defaultdict
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.light_cone import cones_by_word, separate_parts, without_idle_wires
from pl_qtsne.errors import TooLargeError, require_memory
from pl_qtsne.execution.runner import Pullback
from pl_qtsne.simulator.simulation import Simulation
from pl_qtsne.states.shadows import Shadows

MAX_CONE_WIRES = 6
_ADVICE = " Use fewer layers, or observables on fewer qubits."

# |0⟩, |1⟩, |+⟩ and |+i⟩, and the factors of I, X, Y and Z in a matrix from its values in them.
_PROBES = np.array([[1, 0], [0, 1], [0.5**0.5, 0.5**0.5], [0.5**0.5, 0.5**0.5 * 1j]])
_TO_PAULIS = np.linalg.inv([[1, 0, 0, 1], [1, 0, 0, -1], [1, 1, 0, 0], [1, 0, 1, 0]])

_Wires = tuple[int, ...]


class _WordGroup(NamedTuple):
    """Pauli words whose factors have the same light cones, with the shadow estimates they need."""

    members: list[int]  # their positions
    parts: list[tuple[int, np.ndarray]]  # for each cone, its number and the words' parts in it
    means: np.ndarray  # (states, 4^k), over the wires of one cone after another
    variances: np.ndarray


class _Plan(NamedTuple):
    cones: list[Structure]  # each on its own wires, with the parts that it reads
    groups: list[_WordGroup]


class ShadowRunner:
    """Runs batches of shared angles as a `Runner` does, but with no device.

    For W words it gives 2W columns: their values, and then their variances, which have no gradient.
    """

    def __init__(self, shadows: Shadows, order: np.ndarray) -> None:
        self.shadows, self._order = shadows, order
        self._plans: dict[Structure, _Plan] = {}

    def run(self, batch: Batch) -> np.ndarray:
        return self.run_with_pullback(batch)[0]

    @one_blas_thread()
    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        cones, groups = self.plan_for(batch.structure)
        simulations = [_on_probes(cone, batch.shared) for cone in cones]
        evolved = [_on_each_wire(_TO_PAULIS, simulation.values) for simulation in simulations]
        factors = [[evolved[cone][:, parts] for cone, parts in g.parts] for g in groups]
        means, variances = np.empty((2, len(batch), len(batch.structure.words)))
        for group, of_parts in zip(groups, factors, strict=True):
            coefficients = _product(of_parts)
            means[:, group.members] = group.means @ coefficients
            variances[:, group.members] = group.variances @ np.float32(coefficients**2)

        @one_blas_thread()
        def pullback(cotangents: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_evolved = [np.zeros_like(coefficients) for coefficients in evolved]
            for group, of_parts in zip(groups, factors, strict=True):
                by_product = group.means.T @ cotangents[:, group.members]
                for k, (cone, parts) in enumerate(group.parts):
                    np.add.at(by_evolved[cone].T, parts, _by_factor(by_product, of_parts, k).T)
            by_shared = np.zeros_like(batch.shared)
            for simulation, gradients in zip(simulations, by_evolved, strict=True):
                by_shared += simulation.gradient(_on_each_wire(_TO_PAULIS.T, gradients)).shared
            return by_shared, np.zeros_like(batch.varying)

        return np.hstack([means, variances]), pullback

    def plan_for(self, structure: Structure) -> _Plan:
        """The cones and the estimates that they need. Refuses what the shots cannot support."""
        if structure not in self._plans:
            self._plans[structure] = self._planned(structure)
        return self._plans[structure]

    def _planned(self, structure: Structure) -> _Plan:
        factors = separate_parts(structure)
        parts = tuple(dict.fromkeys(part for word in factors for part in word))
        masks = cones_by_word(structure._replace(words=parts)).wires
        wires_of = {
            part: tuple(wire for wire in range(mask.bit_length()) if mask >> wire & 1)
            for part, mask in zip(parts, masks, strict=True)
        }
        in_cone, alike = defaultdict(list), defaultdict(list)
        for part in parts:
            in_cone[wires_of[part]].append(part)
        for position, word in enumerate(factors):
            word.sort(key=wires_of.__getitem__)
            alike[tuple(wires_of[part] for part in word)].append(position)
        self._require_support([sum(map(len, cones)) for cones in alike])

        number, groups = {wires: k for k, wires in enumerate(in_cone)}, []
        for cones, members in alike.items():
            places = [
                (number[wires], np.array([in_cone[wires].index(factors[m][k]) for m in members]))
                for k, wires in enumerate(cones)
            ]
            groups.append(_WordGroup(members, places, *self._estimates(sum(cones, ()))))
        own = [without_idle_wires(structure._replace(words=tuple(p))) for p in in_cone.values()]
        return _Plan(own, groups)

    def _require_support(self, widths: list[int]) -> None:
        subject = "A readout of this circuit depends on"
        self.shadows.require_weight(max(widths), subject, _ADVICE)
        if max(widths) > MAX_CONE_WIRES:
            raise TooLargeError(
                f"{subject} {max(widths)} qubits, and the limit for shadows is {MAX_CONE_WIRES}."
                f"{_ADVICE}"
            )
        size = sum(4**width for width in widths)
        require_memory(16 * len(self.shadows) * size, "Reading the shadows", _ADVICE.strip())

    def _estimates(self, wires: _Wires) -> tuple[np.ndarray, np.ndarray]:
        estimates = self.shadows.all_estimates(self._order[list(wires)].tolist())
        variances = (1 / estimates.shots).astype(np.float32)  # every step reads them from memory
        variances[:, 0] = 0
        return estimates.means, variances


def _on_probes(cone: Structure, angles: np.ndarray) -> Simulation:
    probes = _probes(cone.n_wires)
    return Simulation(Batch(cone, angles, np.zeros((len(probes), 0)), probes), differentiable=True)


@lru_cache(maxsize=MAX_CONE_WIRES)
def _probes(n_wires: int) -> np.ndarray:
    return np.kron(_probes(n_wires - 1), _PROBES) if n_wires > 1 else _PROBES


def _on_each_wire(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(matrix ⊗ … ⊗ matrix) @ values."""
    shape, before = values.shape, 1
    while before < shape[0]:
        values, before = matrix @ values.reshape(before, 4, -1), 4 * before
    return values.reshape(shape)


def _product(factors: list[np.ndarray]) -> np.ndarray:
    """The Kronecker product, column by column."""
    return reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), factors)


def _by_factor(by_product: np.ndarray, factors: list[np.ndarray], k: int) -> np.ndarray:
    """The gradient with respect to factor k, given the gradient with respect to `_product`."""
    operands: list[Any] = [by_product.reshape(*map(len, factors), -1), [*range(len(factors)), ...]]
    for axis, factor in enumerate(factors):
        operands += [factor, [axis, ...]] if axis != k else []
    return np.einsum(*operands, [k, ...])
