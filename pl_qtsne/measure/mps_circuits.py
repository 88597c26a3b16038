"""Exact expectation values after a circuit whose inputs are matrix product states.

A readout depends only on the reduced state of its light cone, which is contracted once. That state
is kept in whichever form is quicker to read: the values of all Pauli words in the cone, for the
evolved readout to be multiplied with, or a purification for the simulator to run the gates on.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from operator import or_

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.cliffords import without_last_cliffords
from pl_qtsne.circuits.light_cone import cones_by_word, separate_parts, without_idle_wires
from pl_qtsne.errors import require_memory
from pl_qtsne.execution.runner import Pullback
from pl_qtsne.measure.evolved_words import EvolvedWords, Wires, wires_in
from pl_qtsne.mps.reduced import ReducedStates, rank_bound
from pl_qtsne.mps.tensors import Mps, stacks
from pl_qtsne.progress import showing
from pl_qtsne.simulator.simulation import Simulation

_MAX_PART_WIRES = 5  # evolving a wider part of a word costs more than purifications do
_COST_OF_AN_AMPLITUDE = 16  # in a step, as entries of a table of Pauli words
_ROUNDING = 1e-14
_ADVICE = (
    "A light cone's reduced state grows fourfold with each qubit. Use fewer layers, observables "
    "on fewer neighbouring qubits, or fewer states."
)


class LightConePlan:
    """How each word of a structure is read from these states. Nothing is contracted here.

    Attributes:
        tabled: The positions of the words that are read from tables, as `evolved` orders them.
        purified: For each purification, its words' positions, its sites and its circuit.
        bytes_per_state: The most that a state's tables and purifications take.
    """

    def __init__(self, structure: Structure, states: list[Mps], sites: np.ndarray) -> None:
        self._sites = sites
        self._bonds = [*np.max([list(map(len, tensors)) for tensors in states], axis=0), 1]
        structure, self.signs = without_last_cliffords(structure)
        masks, parts = cones_by_word(structure).wires, separate_parts(structure)
        distinct = tuple(dict.fromkeys(part for word in parts for part in word))
        of_parts = cones_by_word(structure._replace(words=distinct)).wires
        widths = dict(zip(distinct, map(int.bit_count, of_parts), strict=True))
        self.tabled = [
            k
            for k, mask in enumerate(masks)
            if max(map(widths.__getitem__, parts[k])) <= _MAX_PART_WIRES
            and 4 ** mask.bit_count() < _COST_OF_AN_AMPLITUDE * self._n_amplitudes(mask)
        ]

        def reading(members: list[int]) -> Structure:
            return structure._replace(words=tuple(structure.words[k] for k in members))

        self.evolved = EvolvedWords(reading(self.tabled))
        self.bytes_per_state = sum(8 * 4 ** len(group.wires) for group in self.evolved.groups)
        self.purified = []
        others = sorted(set(range(len(masks))) - set(self.tabled))
        for mask, members in self._shared_cones({k: masks[k] for k in others}).items():
            n_wires = self._n_amplitudes(mask).bit_length() - 1  # the further ones purify
            circuit = without_idle_wires(reading(members))._replace(n_wires=n_wires)
            self.purified.append((members, self.sites_of(wires_in(mask)), circuit))
            self.bytes_per_state += 32 << n_wires  # with the simulator's copy

    def sites_of(self, wires: Wires) -> list[int]:
        return self._sites[list(wires)].tolist()

    def _n_amplitudes(self, mask: int) -> int:
        return rank_bound(self._bonds, self.sites_of(wires_in(mask))) << mask.bit_count()

    def _shared_cones(self, masks: dict[int, int]) -> dict[int, list[int]]:
        """The words by a cone that holds theirs. One cone holds all, if that is no larger."""
        cones: dict[int, list[int]] = defaultdict(list)
        for k in sorted(masks, key=lambda k: -masks[k].bit_count()):
            cones[next((cone for cone in cones if masks[k] | cone == cone), masks[k])].append(k)
        whole = reduce(or_, cones, 0)
        if whole and self._n_amplitudes(whole) <= sum(map(self._n_amplitudes, cones)):
            return {whole: list(masks)}
        return cones


class LightConeRunner:
    """Holds the reduced states of a plan, and runs its batches as a `Runner` does.

    A batch has shared angles, and in its one varying column the position of each row's state.
    """

    @showing("Contracting the light cones")
    @one_blas_thread()
    def __init__(self, plan: LightConePlan, states: list[Mps]) -> None:
        n_states, groups = len(states), plan.evolved.groups
        job = "Holding the light cones of the matrix product states"
        require_memory(plan.bytes_per_state * n_states, job, _ADVICE)
        self._plan, self._n_states = plan, n_states
        self._members = [np.array(plan.tabled)[group.members] for group in groups]
        self._tables = [_Table(n_states) for _ in groups]
        self._purifications = [
            np.empty((n_states, 1 << circuit.n_wires), complex) for *_, circuit in plan.purified
        ]
        largest = max([1, *(4 ** len(group.wires) for group in groups)])
        for rows, stack in stacks(states, most=max(2**20 // largest, 1)):
            reduced = ReducedStates(stack)
            for table, group in zip(self._tables, groups, strict=True):
                table.fill(rows, reduced.pauli_values(plan.sites_of(group.wires)))
            for vectors, (_, sites, _) in zip(self._purifications, plan.purified, strict=True):
                factors = reduced.purification(sites, vectors.shape[1] >> len(sites))
                vectors[rows] = factors.reshape(len(factors), -1)

    def run(self, batch: Batch) -> np.ndarray:
        return self.run_with_pullback(batch, differentiable=False)[0]

    @one_blas_thread()
    def run_with_pullback(
        self, batch: Batch, differentiable: bool = True
    ) -> tuple[np.ndarray, Pullback]:
        plan, positions = self._plan, batch.varying[:, 0].astype(int)
        is_whole = np.array_equal(positions, np.arange(self._n_states))
        rows = slice(None) if is_whole else positions
        values = np.empty((len(batch), len(plan.signs)))
        by_group, to_angles = plan.evolved.coefficients(batch.shared)
        for members, table, factors in zip(self._members, self._tables, by_group, strict=True):
            values[:, members] = table.times(rows, factors)
        pullbacks: list[tuple[list[int], Callable]] = []
        for (own, _, circuit), vectors in zip(plan.purified, self._purifications, strict=True):
            cone = Batch(circuit, batch.shared, batch.varying[:, :0], vectors[rows])
            simulation = Simulation(cone, differentiable)
            values[:, own] = simulation.values
            pullbacks.append((own, simulation.gradient))

        @one_blas_thread()
        def pullback(cotangents: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            signed = cotangents * plan.signs
            by_shared = to_angles(
                table.weighted_sums(rows, signed[:, members])
                for members, table in zip(self._members, self._tables, strict=True)
            )
            for own, gradient in pullbacks:
                by_shared += gradient(signed[:, own]).shared
            return by_shared, np.zeros_like(batch.varying)

        return values * plan.signs, pullback


class _Table:
    """The (states, 4^k) values of a cone's Pauli words, less the columns that are 0 throughout.

    Reading tables from memory is most of a step. Real amplitudes leave half, and symmetries less.
    """

    def __init__(self, n_states: int) -> None:
        self._columns, self._values = np.zeros(0, dtype=int), np.zeros((n_states, 0))

    def fill(self, rows: slice, values: np.ndarray) -> None:
        """Add the values of some states."""
        self._size, is_new = values.shape[1], np.abs(values).max(axis=0) > _ROUNDING
        is_new[self._columns] = False
        if is_new.any():
            self._columns = np.concatenate([self._columns, np.flatnonzero(is_new)])
            self._values = np.pad(self._values, [(0, 0), (0, is_new.sum())])
        self._values[rows] = values[:, self._columns]

    def times(self, rows: slice | np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The (rows, words) values of words with these (words, 4^k) coefficients."""
        return self._values[rows] @ coefficients.take(self._columns, axis=1).T

    def weighted_sums(self, rows: slice | np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The (words, 4^k) sums of the rows with these (rows, words) weights."""
        sums = np.zeros((weights.shape[1], self._size))
        sums[:, self._columns] = weights.T @ self._values[rows]
        return sums
