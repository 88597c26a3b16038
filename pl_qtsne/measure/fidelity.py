"""Fidelities between all pairs of states: exact, or measured by a swap, Bell or inversion test."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.devices import Device

from pl_qtsne.circuits.overlap_tests import METHODS, n_wires_of_test, overlap_circuit
from pl_qtsne.cpu.memory import require_memory
from pl_qtsne.devices.connection import Connection
from pl_qtsne.devices.qubit import NAME
from pl_qtsne.devices.venue import Venue
from pl_qtsne.errors import InputError, require_choice, require_positive
from pl_qtsne.hardware.ledger import RunDir
from pl_qtsne.measure.budgeted import measured
from pl_qtsne.measure.exact_overlaps import exact_fidelities, exact_overlaps
from pl_qtsne.measure.frugal import frugal_overlaps
from pl_qtsne.measure.pair_tests import PairTests
from pl_qtsne.seeds import own_generator
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States, require_states
from pl_qtsne.states.circuits import CircuitStates

ALL_METHODS = ("auto", "exact", *METHODS)


def fidelity_matrix(
    states: States,
    method: str = "auto",
    device: str | Device = NAME,
    shots: int | None = None,
    *,
    frugal_for: float | None = None,
    assume_local: bool = False,
    budget: float | None = None,
    run_dir: RunDir = None,
    executor: Executor | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """F[i, j] = |⟨ψ_i|ψ_j⟩|², or Uhlmann's fidelity of mixed states, clipped to [0, 1].

    Args:
        method: "exact" is computed here, without the device. "swap", "bell" and "inversion" run
            one circuit for each pair on the device. "auto" is exact for vectors and matrices and
            on `qtsne.qubit` without shots, and the inversion test for circuits on other devices.
        device: A PennyLane device, its name, or the name or path of a hardware config.
        shots: Shots for each pair. None is exact, except on a device that can only sample.
        frugal_for: A perplexity. Shots then go mostly to the pairs that are near enough to matter
            at it, and the result is a model fitted to them, which is rough for distant pairs.
            A chip runs many copies of the test side by side.
        assume_local: Allow a device that is not known to be a free, local simulator.
        budget: The QPU seconds that may be spent. A paid device gets nothing without one.
        run_dir: The folder for a paid device's jobs. The budget covers all that is done under it.
        executor: Where tiles and simulated circuits are computed. It changes no result.
        random_state: A seed for shot noise.
    """
    venue = Venue(device, assume_local, budget, run_dir, executor=executor)
    values = _on_device(fidelities, states, method, frugal_for, venue, shots, random_state)
    return values.clip(0, 1, out=values)


def overlap_matrix(
    states: States,
    method: str = "auto",
    device: str | Device = NAME,
    shots: int | None = None,
    *,
    frugal_for: float | None = None,
    assume_local: bool = False,
    budget: float | None = None,
    run_dir: RunDir = None,
    executor: Executor | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """Tr(ρ_i ρ_j), with the purities on the diagonal. The keywords are `fidelity_matrix`'s.

    It is the fidelity only for pure states. Estimates are not clipped, so they have no bias.
    """
    venue = Venue(device, assume_local, budget, run_dir, executor=executor)
    return _on_device(overlaps, states, method, frugal_for, venue, shots, random_state)


def overlap_qnode(
    states: States,
    method: str = "swap",
    device: str | Device = NAME,
    shots: int | None = None,
    *,
    budget: float | None = None,
    run_dir: RunDir = None,
) -> qp.QNode:
    """A test as a QNode: `qnode(i, j)` is Tr(ρ_i ρ_j), and `qp.draw(qnode)(i, j)` its circuit."""
    _require_test(require_states(states), require_choice("method", method, METHODS))
    venue = Venue(device, budget=budget, run_dir=run_dir)
    connection = Connection(venue, shots, rng=own_generator(None), prefer_exact=True)
    width = n_wires_of_test(method, states.preparations()[0].n_wires)
    runner = connection.runner_of_qnodes(width)

    def circuit(i: int, j: int) -> Any:
        with qp.QueuingManager.stop_recording():
            (first,), (second,) = states[i].preparations(), states[j].preparations()
            test, verdict = overlap_circuit(method, first, second, states.n_qubits)
        return runner.queue(lambda: [test.queue(), qp.expval(verdict.observable())], width)[0]

    return qp.QNode(circuit, runner.device, shots=connection.shots)


def fidelities(
    states: States, method: str, connection: Connection, frugal_for: float | None
) -> np.ndarray:
    """`fidelity_matrix` without the clipping."""
    if not isinstance(states, MixedStates) or states.are_pure:
        return overlaps(states, method, connection, frugal_for)
    if require_choice("method", method, ALL_METHODS) in METHODS:
        raise InputError(
            f"The {method} test of mixed states gives Tr(ρσ), which is not their fidelity. Use "
            "method='exact' for the fidelity, or overlap_matrix and metric='hilbert_schmidt' for "
            "Tr(ρσ)."
        )
    _require_room_for_pairs(states)
    return exact_fidelities(states).whole(connection.venue.executor)


def overlaps(
    states: States, method: str, connection: Connection, frugal_for: float | None
) -> np.ndarray:
    """`overlap_matrix` on a device that has been checked."""
    method = chosen_method(states, method, connection)
    _require_room_for_pairs(states)
    if method == "exact":
        return exact_overlaps(states).whole(connection.venue.executor)
    _require_test(states, method)
    tests = PairTests(states, method, connection)
    if frugal_for is None or connection.shots is None:
        return tests.matrix(connection.shots)
    return frugal_overlaps(tests, connection.shots, frugal_for, connection.venue)


def chosen_method(states: States, method: str, connection: Connection) -> str:
    """The method, or the one that "auto" stands for."""
    if require_choice("method", method, ALL_METHODS) != "auto":
        return method
    needs_device = isinstance(states, CircuitStates) and not connection.simulates_exactly
    return "inversion" if needs_device else "exact"


def _on_device(
    compare: Callable[[States, str, Connection, float | None], np.ndarray],
    states: States,
    method: str,
    frugal_for: float | None,
    venue: Venue,
    shots: int | None,
    random_state: Any,
) -> np.ndarray:
    require_states(states)
    label = method
    if frugal_for is not None:
        label = f"{method}, frugal for {require_positive('frugal_for', frugal_for)}"

    def measure(connection: Connection) -> np.ndarray:
        connection.packs = frugal_for is not None
        return compare(states, method, connection, frugal_for)

    rng = own_generator(random_state)
    return measured("overlaps", measure, states, label, venue, shots, rng, prefer_exact=True)


def _require_test(states: States, method: str) -> None:
    if method == "inversion" and states.preparations()[0].n_wires > states.n_qubits:
        raise InputError("No circuit undoes a mixed state. Use the 'swap' or the 'bell' test.")


def _require_room_for_pairs(states: States) -> None:
    require_memory(9 * len(states) ** 2, f"Comparing {len(states):,} states", "Take fewer of them.")
