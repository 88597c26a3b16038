"""The readouts of a circuit on states that are known only by their shadows.

After a circuit U, a word P has the value <U†PU>, and U†PU is a sum of words within P's light cone.
Its coefficients come from running the cone's gates on 4^k product states that span all matrices.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.light_cone import light_cones, without_idle_wires
from pl_qtsne.cpu.blas import one_blas_thread
from pl_qtsne.cpu.memory import require_memory
from pl_qtsne.devices.runner import Pullback
from pl_qtsne.devices.simulator.simulation import Simulation
from pl_qtsne.errors import TooLargeError
from pl_qtsne.states.shadows import Shadows

MAX_CONE_WIRES = 6
_ADVICE = " Use fewer layers, or observables on fewer qubits."

# |0⟩, |1⟩, |+⟩ and |+i⟩, and the factors of I, X, Y and Z in a matrix from its values in them.
_PROBES = np.array([[1, 0], [0, 1], [0.5**0.5, 0.5**0.5], [0.5**0.5, 0.5**0.5 * 1j]])
_TO_PAULIS = np.linalg.inv([[1, 0, 0, 1], [1, 0, 0, -1], [1, 1, 0, 0], [1, 0, 1, 0]])


class _Cone(NamedTuple):
    structure: Structure  # on the cone's own wires
    members: list[int]  # the positions of its words
    means: np.ndarray  # (states, 4^k)
    variances: np.ndarray


class ShadowRunner:
    """Runs batches of shared angles as a `Runner` does, but with no device.

    For W words it gives 2W columns: their values, and then their variances, which have no gradient.
    """

    def __init__(self, shadows: Shadows, order: np.ndarray) -> None:
        self.shadows, self._order = shadows, order
        self._cones: dict[Structure, list[_Cone]] = {}

    def run(self, batch: Batch) -> np.ndarray:
        return self.run_with_pullback(batch)[0]

    @one_blas_thread()
    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        cones, simulations = self.cones_of(batch.structure), []
        means, variances = np.empty((2, len(batch), len(batch.structure.words)))
        for cone in cones:
            probes = _probes(cone.structure.n_wires)
            on_probes = Batch(cone.structure, batch.shared, np.zeros((len(probes), 0)), probes)
            simulations.append(Simulation(on_probes, differentiable=True))
            coefficients = _on_each_wire(_TO_PAULIS, simulations[-1].values)
            means[:, cone.members] = cone.means @ coefficients
            variances[:, cone.members] = cone.variances @ coefficients**2

        @one_blas_thread()
        def pullback(cotangents: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_shared = np.zeros_like(batch.shared)
            for cone, simulation in zip(cones, simulations, strict=True):
                by_coefficients = cone.means.T @ cotangents[:, cone.members]
                by_shared += simulation.gradient(
                    _on_each_wire(_TO_PAULIS.T, by_coefficients)
                ).shared
            return by_shared, np.zeros_like(batch.varying)

        return np.hstack([means, variances]), pullback

    def cones_of(self, structure: Structure) -> list[_Cone]:
        """The words grouped by their light cones. Refuses a cone that the shots cannot support."""
        if structure not in self._cones:
            groups = _words_by_cone(structure)
            widest = max(map(len, groups))
            subject = "A readout of this circuit depends on"
            self.shadows.require_weight(widest, subject, _ADVICE)
            if widest > MAX_CONE_WIRES:
                raise TooLargeError(
                    f"{subject} {widest} qubits, and the limit for shadows is {MAX_CONE_WIRES}."
                    f"{_ADVICE}"
                )
            size = sum(4 ** len(wires) for wires in groups)
            require_memory(24 * len(self.shadows) * size, "Reading the shadows", _ADVICE.strip())
            self._cones[structure] = [self._cone(structure, *group) for group in groups.items()]
        return self._cones[structure]

    def _cone(self, structure: Structure, wires: tuple[int, ...], members: list[int]) -> _Cone:
        own = structure._replace(words=tuple(structure.words[k] for k in members))
        estimates = self.shadows.all_estimates(self._order[list(wires)].tolist())
        variances = 1 / estimates.shots
        variances[:, 0] = 0
        return _Cone(without_idle_wires(own), members, estimates.means, variances)


def _words_by_cone(structure: Structure) -> dict[tuple[int, ...], list[int]]:
    """A word joins the group of any wider cone that holds its own."""
    of_wires = light_cones(structure).of_wires
    cones = [
        tuple(wire for wire, words in enumerate(of_wires) if words >> k & 1)
        for k in range(len(structure.words))
    ]
    groups: dict[tuple[int, ...], list[int]] = {}
    for k in sorted(range(len(cones)), key=lambda k: -len(cones[k])):
        home = next((wires for wires in groups if set(cones[k]) <= set(wires)), cones[k])
        groups.setdefault(home, []).append(k)
    return groups


@lru_cache(maxsize=MAX_CONE_WIRES)
def _probes(n_wires: int) -> np.ndarray:
    return np.kron(_probes(n_wires - 1), _PROBES) if n_wires > 1 else _PROBES


def _on_each_wire(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(matrix ⊗ … ⊗ matrix) @ values."""
    shape, before = values.shape, 1
    while before < shape[0]:
        values, before = matrix @ values.reshape(before, 4, -1), 4 * before
    return values.reshape(shape)
