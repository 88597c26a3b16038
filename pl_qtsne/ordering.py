"""`seriate`: an order for the sites of samples, states, a Hamiltonian, a circuit or a matrix."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pl_qtsne.errors import InputError
from pl_qtsne.mps.conversion import holds_mps
from pl_qtsne.progress import showing
from pl_qtsne.seeds import own_generator
from pl_qtsne.seriation import Seriation, seriate_samples, seriate_similarity, two_sum
from pl_qtsne.seriation.couplings import couplings_of, has_couplings, is_from
from pl_qtsne.states import States

if TYPE_CHECKING:
    from pennylane.devices import Device


@showing("Seriating")
def seriate(
    data: Any = None,
    *,
    similarity: Any = None,
    method: str = "auto",
    discrete: Any = "auto",
    n_redraws: int = 20,
    device: "str | Device" = "qtsne.qubit",
    shots: int | None = None,
    assume_local: bool = False,
    budget: float | None = None,
    max_shots: int | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    random_state: Any = 0,
) -> Seriation:
    """The order that minimises Σ_{i<j} W[i, j] · (position_i − position_j)².

    Args:
        data: Samples with a column for each site, bitstrings, or `States`, for which W is the
            mutual information. A Hamiltonian (PennyLane's, or a `SparsePauliOp`), for which it is
            the size of the terms. A circuit, or `States` of circuits, for which it counts gates.
        similarity: W itself, in place of `data`.
        method: "spectral" is the paper's Fiedler order, "relaxation" the doubly stochastic
            relaxation, and "auto" the lowest cost found. For pure states, "auto" takes the order
            with the least entanglement across its cuts.
        discrete: Whether the columns hold categories: "auto", a flag, or a flag for each.
        n_redraws: How often the data is redrawn to judge the order's stability.
        device: Where to measure states given as circuits. Naming one, or `shots`, orders them by
            their measured information and not by their gates.
        shots: Shots for each of those circuits. None is exact, unless the device only samples.
        assume_local: Allow a device that is not known to be a free, local simulator.
        budget, max_shots: The QPU seconds and the shots that may be spent. IBM's QPUs need the
            first, and other paid devices the second.
        run_dir: The folder for a paid device's jobs. The budget covers all that is done under it.
        random_state: A seed for the redraws and for shot noise.

    Examples:
        >>> from pl_qtsne import seriate
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> result = seriate(similarity=chain)
        >>> result.order, result.initial_cost, result.cost
        (array([0, 2, 1]), 5.0, 2.0)
    """
    if (data is None) == (similarity is None):
        raise InputError("seriate takes either data or similarity=, and exactly one of them.")
    options: dict[str, Any] = {
        "method": method,
        "n_redraws": n_redraws,
        "random_state": random_state,
    }
    if data is None:
        return seriate_similarity(similarity, **options)
    if holds_mps(data):
        raise InputError("data holds matrix product states. Pass States.from_mps(data).")
    if is_from("quimb", data) or is_from("tenpy", data):
        raise InputError(
            f"data is a {type(data).__name__}. Pass a Hamiltonian as a PennyLane operator or a "
            "SparsePauliOp, or the strengths of its couplings as similarity=."
        )
    if isinstance(data, list | tuple) and data and has_couplings(data[0]):
        raise InputError(
            "data is a list of operators or circuits. Pass one Hamiltonian, as qp.sum(*terms), one "
            "circuit or tape, or States.from_qiskit(circuits)."
        )
    if has_couplings(data):
        weights, wires = couplings_of(data)
        return replace(seriate_similarity(weights, names=wires, **options), wires=wires)
    if not isinstance(data, States):
        return seriate_samples(data, discrete=discrete, **options)

    # Only states need PennyLane and torch, which take seconds to import.
    from pl_qtsne.execution.context import ExecutionContext
    from pl_qtsne.execution.device_spec import DeviceSpec
    from pl_qtsne.loading.gate_counts import gate_counts
    from pl_qtsne.loading.pure_states import are_pure
    from pl_qtsne.measure.information import qubit_information

    seriate_similarity(np.zeros((1, 1)), **options)  # refuses bad options before any circuit runs
    rng = own_generator(random_state)
    context = ExecutionContext(device, assume_local, budget, run_dir, max_shots=max_shots)
    is_measured = data.needs_device and not (
        isinstance(device, str) and device == "qtsne.qubit" and shots is None
    )
    if data.needs_device and not is_measured:
        counts = gate_counts(data)
        # Gates that join no pair, or all pairs, say nothing, but the states themselves may.
        if 0 < np.count_nonzero(counts) < data.n_qubits * (data.n_qubits - 1):
            return seriate_similarity(counts, **options)
        is_measured = not counts.any()  # product states, which may be too wide for vectors

    def by_information() -> Seriation:
        name = context.name_of("seriate", lambda: [data.identity(), None, shots])
        found = context.execute(
            name, lambda on: qubit_information(data, DeviceSpec(on, shots, rng))
        )
        noise = np.array([found.noise(rng) for _ in range(8)] if found.noise else [0.0])
        result = seriate_similarity(
            found.similarity, redraw=found.redraw, noise=noise.mean(axis=0), **options
        )
        if (n_blind := found.n_unexplained(noise)) <= data.n_qubits / 4:
            return result
        objection = (
            f"{n_blind} of the {data.n_qubits} qubits are mixed, yet share no measurable "
            "information with any single other qubit, as in a cluster state"
        )
        return replace(result, supported=False, objection=objection)

    if is_measured or method != "auto" or not are_pure(data) or data.n_qubits < 3:
        return by_information()
    return _by_entanglement(data, by_information)


def _by_entanglement(states: States, by_information: Callable[[], Seriation]) -> Seriation:
    from pl_qtsne.loading.order import search_chain_order

    found = search_chain_order(states)
    if not found.is_entangled:
        return by_information()
    result = seriate_similarity(found.similarity) if states.as_mps() else by_information()
    return replace(
        result,
        order=found.order.copy(),
        cost=two_sum(result.similarity, found.order),
        supported=found.supported,
        stability=None,
        neighbours_kept=None,
        n_redraws=0,
        entanglement=found.entropies.copy(),
        initial_entanglement=found.initial_entropies.copy(),
        objection="none was found with clearly less entanglement across its cuts than others",
    )
