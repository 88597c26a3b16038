"""The overlaps of all pairs of states: exact, by a test of each pair, or by frugal passes."""

import numpy as np

from pl_qtsne._kernels.memory import require_memory
from pl_qtsne.circuits.overlap_tests import METHODS
from pl_qtsne.errors import InputError, require_choice
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.frugal import frugal_overlaps
from pl_qtsne.measure.pair_tests import PairTests
from pl_qtsne.states.base import States

ALL_METHODS = ("auto", "exact", *METHODS)


def overlap_method(states: States, method: str, spec: DeviceSpec) -> str:
    """The `method` of `fidelity_matrix`, with "auto" resolved."""
    if require_choice("method", method, ALL_METHODS) != "auto":
        return method
    return "inversion" if states.needs_device and not spec.is_exact_simulator else "exact"


def overlaps(
    states: States, method: str, spec: DeviceSpec, frugal_for: float | None = None
) -> np.ndarray:
    """The (N, N) matrix Tr(ρ_i ρ_j), unclipped. The arguments are those of `fidelity_matrix`."""
    _require_room(states)
    if (method := overlap_method(states, method, spec)) == "exact":
        return states.overlaps().whole(spec.context.executor)
    tests = PairTests(states, method, spec)
    if frugal_for is None or spec.shots is None:
        return tests.matrix(spec.shots)
    return frugal_overlaps(tests, spec.shots, frugal_for, spec.context.run)


def fidelities(
    states: States, method: str, spec: DeviceSpec, frugal_for: float | None = None
) -> np.ndarray:
    """The (N, N) matrix of Uhlmann's fidelities, unclipped. For pure states it is `overlaps`."""
    if states.are_pure:
        return overlaps(states, method, spec, frugal_for)
    if (method := overlap_method(states, method, spec)) != "exact":
        raise InputError(
            f"The {method} test of mixed states gives Tr(ρσ), which is not their fidelity. Use "
            "method='exact' for the fidelity, or overlap_matrix and metric='hilbert_schmidt' for "
            "Tr(ρσ)."
        )
    _require_room(states)
    return states.fidelities().whole(spec.context.executor)


def _require_room(states: States) -> None:
    require_memory(9 * len(states) ** 2, f"Comparing {len(states):,} states", "Take fewer of them.")
