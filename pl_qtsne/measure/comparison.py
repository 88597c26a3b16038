"""The way to the overlaps of a set of states: exact, by a test of each pair, or frugally."""

import numpy as np

from pl_qtsne._kernels.memory import require_memory
from pl_qtsne.circuits.overlap_tests import METHODS
from pl_qtsne.errors import InputError, require_choice
from pl_qtsne.execution.device_spec import Connection
from pl_qtsne.measure.exact_overlaps import exact_fidelities, exact_overlaps
from pl_qtsne.measure.frugal import frugal_overlaps
from pl_qtsne.measure.pair_tests import PairTests
from pl_qtsne.measure.tiles import TiledMatrix
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States
from pl_qtsne.states.circuits import CircuitStates

ALL_METHODS = ("auto", "exact", *METHODS)


class Comparison:
    """`method` and `frugal_for` are those of `fidelity_matrix`. No result is clipped.

    Exact values cost no shots, so a dry run makes them up.
    """

    def __init__(
        self, states: States, method: str, connection: Connection, frugal_for: float | None
    ) -> None:
        if require_choice("method", method, ALL_METHODS) == "auto":
            needs_device = isinstance(states, CircuitStates) and not connection.simulates_exactly
            method = "inversion" if needs_device else "exact"
        self._states, self._method, self._frugal_for = states, method, frugal_for
        self._connection, self._venue = connection, connection.venue
        self.is_exact = method == "exact"

    def overlaps(self) -> np.ndarray:
        """Tr(ρ_i ρ_j)."""
        self._require_room()
        if self.is_exact:
            return self._whole(exact_overlaps(self._states))
        tests, shots = (
            PairTests(self._states, self._method, self._connection),
            self._connection.shots,
        )
        if self._frugal_for is None or shots is None:
            return tests.matrix(shots)
        return frugal_overlaps(tests, shots, self._frugal_for, self._venue)

    def fidelities(self) -> np.ndarray:
        if not isinstance(self._states, MixedStates) or self._states.are_pure:
            return self.overlaps()
        if not self.is_exact:
            raise InputError(
                f"The {self._method} test of mixed states gives Tr(ρσ), which is not their "
                "fidelity. Use method='exact' for the fidelity, or overlap_matrix and "
                "metric='hilbert_schmidt' for Tr(ρσ)."
            )
        self._require_room()
        return self._whole(exact_fidelities(self._states))

    def largest_fidelities(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions and the exact values of each state's k largest with other states."""
        matrix = exact_fidelities(self._states)
        if self._venue.is_dry:
            following = (np.arange(len(matrix))[:, None] + np.arange(1, k + 1)) % len(matrix)
            return following, np.zeros(following.shape)
        return matrix.largest(k, self._venue.executor)

    def _whole(self, matrix: TiledMatrix) -> np.ndarray:
        return np.eye(len(matrix)) if self._venue.is_dry else matrix.whole(self._venue.executor)

    def _require_room(self) -> None:
        n_states = len(self._states)
        require_memory(9 * n_states**2, f"Comparing {n_states:,} states", "Take fewer of them.")
