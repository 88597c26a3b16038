"""Fidelities between all pairs of states: exact, or measured by a swap, Bell or inversion test."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.devices import Device

from pl_qtsne.circuits.overlap_tests import METHODS, n_wires_of_test, overlap_circuit
from pl_qtsne.errors import InputError, require_choice, require_memory, require_positive
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.frugal import frugal_overlaps
from pl_qtsne.measure.pair_tests import PairTests, require_testable
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.progress import showing
from pl_qtsne.runs.ledger import RunDir
from pl_qtsne.seeds import own_generator
from pl_qtsne.states.base import States, require_states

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
    max_shots: int | None = None,
    run_dir: RunDir = None,
    executor: Executor | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """The (N, N) matrix |⟨ψ_i|ψ_j⟩|², or Uhlmann's fidelity of mixed states, clipped to [0, 1].

    Args:
        method: "exact" is computed here, without the device. "swap", "bell" and "inversion" run
            one circuit for each pair on the device. "auto" is exact for vectors, matrices and MPS
            and on `qtsne.qubit` without shots, and else the inversion test.
        device: A PennyLane device, its name, or the name or path of a hardware config.
        shots: Shots for each pair. None is exact, except on a device that can only sample.
        frugal_for: A perplexity. Shots then go mostly to the pairs that are near enough to matter
            at it, and the result is a model fitted to them, which is rough for distant pairs.
            A chip runs many copies of the test side by side.
        assume_local: Allow a device that is not known to be a free, local simulator.
        budget, max_shots: The QPU seconds and the shots that may be spent. IBM's QPUs need the
            first, and other paid devices the second.
        run_dir: The folder for a paid device's jobs. The budget covers all that is done under it.
        executor: Where tiles and simulated circuits are computed. It changes no result.
        random_state: A seed for shot noise.

    Examples:
        >>> from pl_qtsne import States, fidelity_matrix
        >>> fidelity_matrix(States.from_vectors([[1, 0], [0.6, 0.8]]))
        array([[1.  , 0.36],
               [0.36, 1.  ]])
    """
    context = ExecutionContext(
        device, assume_local, budget, run_dir, executor=executor, max_shots=max_shots
    )
    values = _on_device(fidelities, states, method, frugal_for, context, shots, random_state)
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
    max_shots: int | None = None,
    run_dir: RunDir = None,
    executor: Executor | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """The (N, N) matrix Tr(ρ_i ρ_j), with purities on its diagonal. Keywords: `fidelity_matrix`.

    It is the fidelity only for pure states. Estimates are not clipped, so those of a test of each
    pair have no bias.

    Examples:
        >>> from pl_qtsne import States, overlap_matrix
        >>> pure, mixed = [[1, 0], [0, 0]], [[0.5, 0], [0, 0.5]]
        >>> overlap_matrix(States.from_density_matrices([pure, mixed]))
        array([[1. , 0.5],
               [0.5, 0.5]])
    """
    context = ExecutionContext(
        device, assume_local, budget, run_dir, executor=executor, max_shots=max_shots
    )
    return _on_device(overlaps, states, method, frugal_for, context, shots, random_state)


def overlap_qnode(
    states: States,
    method: str = "swap",
    device: str | Device = NAME,
    shots: int | None = None,
    *,
    budget: float | None = None,
    max_shots: int | None = None,
    run_dir: RunDir = None,
) -> qp.QNode:
    """A swap, Bell or inversion test as a QNode: `qnode(i, j)` returns Tr(ρ_i ρ_j).

    Examples:
        >>> from pl_qtsne import States, overlap_qnode
        >>> swap_test = overlap_qnode(States.from_vectors([[1, 0], [0.6, 0.8]]), "swap")
        >>> round(float(swap_test(0, 1)), 6)
        0.36
    """
    require_testable(require_states(states), require_choice("method", method, METHODS))
    context = ExecutionContext(device, budget=budget, run_dir=run_dir, max_shots=max_shots)
    spec = DeviceSpec(context, shots, own_generator(None), prefer_exact=True)

    def circuit(i: int, j: int) -> Any:
        with qp.QueuingManager.stop_recording():
            (first,), (second,) = states[i].preparations(), states[j].preparations()
            test, observable = overlap_circuit(method, first, second, states.n_qubits)
        test.queue()
        return qp.expval(observable.operator())

    return spec.qnode(circuit, n_wires_of_test(method, states.preparations()[0].n_wires))


def _on_device(
    compare: Callable[[States, str, DeviceSpec, float | None], np.ndarray],
    states: States,
    method: str,
    frugal_for: float | None,
    context: ExecutionContext,
    shots: int | None,
    random_state: Any,
) -> np.ndarray:
    require_states(states)
    label = method
    if frugal_for is not None:
        label = f"{method}, frugal for {require_positive('frugal_for', frugal_for)}"
    options: Any = {"packed": frugal_for is not None, "prefer_exact": True}
    rng = own_generator(random_state)

    @showing("Comparing the states")
    def work(where: ExecutionContext) -> np.ndarray:
        return compare(states, method, DeviceSpec(where, shots, rng, **options), frugal_for)

    if overlap_method(states, method, DeviceSpec(context, shots, **options)) == "exact":
        return work(context)
    name = context.name_of("overlaps", lambda: [states.identity(), label, shots])
    return context.execute(name, work)


def overlap_method(states: States, method: str, spec: DeviceSpec) -> str:
    """The `method` of `fidelity_matrix`, with "auto" resolved."""
    if require_choice("method", method, ALL_METHODS) != "auto":
        return method
    return "inversion" if states.needs_device and not spec.is_exact_simulator else "exact"


def overlaps(
    states: States, method: str, spec: DeviceSpec, frugal_for: float | None = None
) -> np.ndarray:
    """The (N, N) matrix Tr(ρ_i ρ_j), unclipped. The arguments are those of `fidelity_matrix`."""
    require_room_to_compare(states)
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
    require_room_to_compare(states)
    return states.uhlmann_fidelities().whole(spec.context.executor)


def require_room_to_compare(states: States) -> None:
    """Refuse states whose (N, N) matrix would not fit in memory."""
    require_memory(9 * len(states) ** 2, f"Comparing {len(states):,} states", "Take fewer of them.")
