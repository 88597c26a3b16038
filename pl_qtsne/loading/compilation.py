"""`compile_states`: vectors and matrix product states as shallow circuits on a chain."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.errors import (
    FidelityWarning,
    InputError,
    require_count,
    require_flag,
    require_positive,
)
from pl_qtsne.loading.fitting import Fit, Fitter
from pl_qtsne.loading.order import chain_order, ordered_mps
from pl_qtsne.loading.search import EXACT, best, rising
from pl_qtsne.mps.permutation import Truncation, cut_entropies, truncated
from pl_qtsne.mps.tensors import Mps
from pl_qtsne.progress import showing
from pl_qtsne.seeds import random_sample
from pl_qtsne.states.arrays import VectorStates
from pl_qtsne.states.base import States, require_states
from pl_qtsne.states.compiled import CompiledStates
from pl_qtsne.states.exact import amplitudes_of
from pl_qtsne.states.mps import MpsStates

_LEAST_BOND, _TOLERANCE = 64, 1e-9
_BELOW_NOISE = 1e-3  # a loss for each qubit, less than one CZ costs on a chip
_SAMPLED_STATES, _SAMPLING_ERROR = 20, 1.3  # the second is a factor on their mean loss
_QUICK_WORK, _ROUGH = 200, Truncation(max_bond=32, cutoff=1e-6)
_SEARCH_PER_FIT = 4  # a search for gates takes so many times the work of a fit to given ones

Choose = Callable[[Iterator[CompiledStates]], CompiledStates]


def compile_states(
    states: States,
    fidelity: float = 0.99,
    max_two_qubit_gates: int | None = None,
    *,
    seriation: str | bool | Sequence[int] | np.ndarray = "auto",
    verbose: bool | str = "auto",
) -> CompiledStates:
    """Circuits of RY, RZ and CZ gates that prepare state vectors or MPS on a chain of qubits.

    All states share one order of the qubits and one sequence of gates, and differ in their angles.
    States that no shallow circuit holds get the best circuits found, and a `FidelityWarning`.

    Args:
        states: Pure states, from `States.from_vectors` or `States.from_mps`.
        fidelity: What every state should reach, with as few CZs as can be found.
        max_two_qubit_gates: The most CZs in a circuit. If they are too few for `fidelity`, the
            circuits have the highest fidelities found with so many, without a warning.
        seriation: "auto" finds the chain's order, and False keeps the given one. In an explicit
            order, entry k is the qubit on site k.
        verbose: Whether to show progress. "auto" shows it after two seconds.

    Returns:
        `States` with `fidelities`, `wire_order`, `n_two_qubit_gates` and `to_qiskit()`. Qubit k is
        still the input's qubit k.

    Examples:
        >>> from pl_qtsne import compile_states, datasets
        >>> ghz, _ = datasets.ising_chain(8, fields=[0.0])
        >>> loaded = compile_states(ghz)
        >>> loaded.n_two_qubit_gates, loaded.fidelities.round(6).tolist()
        (7, [1.0])
    """
    _require_loadable(states)
    if require_positive("fidelity", fidelity) > 1:
        raise InputError(f"fidelity must be at most 1, but it is {fidelity!r}.")
    if max_two_qubit_gates is not None:
        max_two_qubit_gates = require_count("max_two_qubit_gates", max_two_qubit_gates, lowest=0)
    verbose = verbose if verbose == "auto" else require_flag("verbose", verbose)
    goal = max(-np.log(float(fidelity)), EXACT)
    with showing("Compiling the states", verbose) as task, one_blas_thread():

        def report(fit: Fit) -> None:
            task.detail = f"{fit.n_gates} CZs, fidelity {np.exp(-fit.losses.max()):.4f}"

        order = _order_for(states, seriation)
        report(fit := best(Fitter(*_chains(states, order), goal, report), max_two_qubit_gates))
    has_room = max_two_qubit_gates is None or max_two_qubit_gates > fit.n_gates + 2 * len(order)
    if (short := fit.losses > goal).any() and has_room:
        warnings.warn(
            f"{short.sum():,} of {len(states):,} states stay below the fidelity {fidelity}. With "
            f"{fit.n_gates:,} two-qubit gates, state {fit.losses.argmax()} has the lowest, "
            f"{np.exp(-fit.losses.max()):.6g}. No shallow circuit on a chain was found for so much "
            "entanglement. `fidelities` holds what each state has reached.",
            FidelityWarning,
            stacklevel=2,
        )
    return _compiled(fit, order)


def compilations(states: States, order: Sequence[int] | np.ndarray) -> Iterator[CompiledStates]:
    """The states with more and more CZs and a rising mean log-fidelity, from product states on.

    Each layer is worked out when its first circuits are asked for. The last circuits are exact, or
    at the limit of the search.
    """
    fitter, order = _chip_fitter(states, order)
    return (_compiled(fit, order) for fit in rising(fitter))


def chosen_compilation(
    states: States,
    order: Sequence[int] | np.ndarray,
    choose: Choose,
    least_fidelity: float,
) -> CompiledStates:
    """What `choose` takes from `compilations`. Of many states, it is shown only a sample.

    The others are fitted to the chosen gates. If they then fare worse than the sample, or alone
    fall below `least_fidelity`, the choice is made again with all states.
    """
    fitter, order = _chip_fitter(states, order)
    if len(states) >= 2 * _SAMPLED_STATES:
        sample = _choice(fitter.subset(random_sample(len(states), _SAMPLED_STATES)), order, choose)
        whole, most = fitter.like(sample.circuits), -np.log(least_fidelity)
        usual = _SAMPLING_ERROR * sample.losses.mean() + fitter.goal / 4
        if sample.losses.max() > most or (
            whole.losses.max() <= most and whole.losses.mean() <= usual
        ):
            return _compiled(whole, order)
    return _compiled(_choice(fitter, order, choose), order)


def is_quick_to_compile(states: States) -> bool:
    """Whether `chosen_compilation` takes no more than about a second or two."""
    n_searched = len(states) if len(states) < 2 * _SAMPLED_STATES else _SAMPLED_STATES
    return (n_searched + len(states) / _SEARCH_PER_FIT) * _work(states) <= 3 * _QUICK_WORK


def estimated_compilation(
    states: States, order: np.ndarray | None, choose: Choose, least_fidelity: float, n_fitted: int
) -> CompiledStates:
    """As many circuits as `chosen_compilation` gives, of about its depth, but only for counting.

    The gates are chosen on as many states as are quick to search. Those and the states of
    `random_sample(len(states), n_fitted)` get their own circuits, which the others repeat.
    Without an `order`, that of MPS is found from the most entangled of them.
    """
    n_searched = int(np.clip(round(_QUICK_WORK / _work(states)), 1, _SAMPLED_STATES))
    rows = random_sample(len(states), max(n_searched, n_fitted))
    sample = states[rows]
    if isinstance(sample, MpsStates):
        sample = MpsStates([truncated(chain, _ROUGH) for chain in sample.tensors], sample.sites)
        if order is None:
            order = chain_order(
                sample[[np.argmax([cut_entropies(c).sum() for c in sample.tensors])]]
            )
    fitter, order = _chip_fitter(sample, chain_order(states) if order is None else order)
    fitter = fitter.hasty()
    searched = fitter.subset(np.arange(min(n_searched, len(rows))))
    fit = _choice(searched, order, choose, prunes=2 * n_searched > _SAMPLED_STATES)
    # States that the chosen gates do not hold are refused, whatever their forecast is.
    if len(rows) > n_searched and fit.losses.max() <= -np.log(least_fidelity):
        fit = fitter.like(fit.circuits)
    rows = rows[: len(fit.losses)]
    places = np.arange(len(states)) % len(rows)
    places[rows] = np.arange(len(rows))
    return _compiled(fit, order)._take(places)


def _choice(fitter: Fitter, order: np.ndarray, choose: Choose, prunes: bool = True) -> Fit:
    by_count: dict[int, Fit] = {}
    shown = (_compiled(by_count.setdefault(f.n_gates, f), order) for f in rising(fitter, prunes))
    return by_count[choose(shown).n_two_qubit_gates]


def _work(states: States) -> float:
    """That of searching for one state's circuit, in sites of a real MPS with a small bond."""
    if isinstance(states, MpsStates):
        is_complex = any(np.iscomplexobj(chain[0]) for chain in states.tensors)
    else:
        is_complex = bool(amplitudes_of(states[-1:].preparations()).imag.any())
    return states.n_qubits * max(1, _bond(states) / 32) * (2 if is_complex else 1)


def _bond(states: States) -> int:
    return states.bond_dimension if isinstance(states, MpsStates) else 2 ** (states.n_qubits // 2)


def _chip_fitter(states: States, order: Sequence[int] | np.ndarray) -> tuple[Fitter, np.ndarray]:
    _require_loadable(states)
    order = _order_for(states, order)
    with one_blas_thread():
        return Fitter(*_chains(states, order), _BELOW_NOISE * states.n_qubits), order


def _require_loadable(states: States) -> None:
    if require_states(states).needs_device:
        raise InputError(
            "These states are circuits already, and run on a device as they are. compile_states "
            "takes state vectors or matrix product states."
        )
    if states.n_shots is not None or not states.are_pure:
        raise InputError(
            f"compile_states takes pure states as vectors or matrix product states, but these are "
            f"{'mixed ' * (states.n_shots is None)}{states.kind}."
        )


def _order_for(states: States, seriation: Any) -> np.ndarray:
    if isinstance(seriation, bool | np.bool_) or (
        isinstance(seriation, str) and seriation == "auto"
    ):
        return chain_order(states) if seriation else np.arange(states.n_qubits)
    order = np.array(getattr(seriation, "order", seriation), dtype=object)
    if (
        order.ndim != 1
        or len(order) != states.n_qubits
        or any(k not in order for k in range(len(order)))
    ):
        raise InputError(
            f'seriation must be "auto", False, or each qubit from 0 to {states.n_qubits - 1} once, '
            f"but it is {seriation!r}."
        )
    return order.astype(int)


def _chains(states: States, order: np.ndarray) -> tuple[list[Mps], np.ndarray]:
    """The states as MPS in this order, real where a phase makes them so, and the weights lost."""
    if isinstance(states, VectorStates):
        vectors = states.vectors
        largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1)[:, None], axis=1)
        turned = vectors * np.sign(largest).conj()
        if np.linalg.norm(turned.imag, axis=1).max() < _TOLERANCE:
            states = VectorStates(turned.real.astype(complex))
    return ordered_mps(states, order, max(_bond(states), _LEAST_BOND), _TOLERANCE)


def _compiled(fit: Fit, order: np.ndarray) -> CompiledStates:
    return CompiledStates(fit.circuits.preparation(order), np.exp(-fit.losses), order)
