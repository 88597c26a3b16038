"""How strongly a Hamiltonian's terms or a circuit's gates join each pair of qubits.

PennyLane and Qiskit take seconds to import, so they are imported only for objects of their own.
"""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from pl_qtsne.errors import CircuitError, InputError
from pl_qtsne.seriation.matrix import require_sites
from pl_qtsne.seriation.order import order_of
from pl_qtsne.seriation.path import strongest_path

Term = tuple[Sequence[Any], float]  # its wires and its weight

_FEWER_SWAPS = 0.1  # the share of them that is a clear gain
_MAX_MATRIX_WIRES = 8
_NO_GATES = ("Barrier", "GlobalPhase", "Identity", "Snapshot", "WireCut")


class Couplings(NamedTuple):
    """(n, n) weights, and the sites' wire labels unless those are 0 to n − 1."""

    weights: np.ndarray
    wires: list[Any] | None = None


def is_from(package: str, value: Any) -> bool:
    """Whether the value's class, or a base class of it, belongs to this package."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def has_couplings(value: Any) -> bool:
    """Whether this is an operator or a circuit, and so no table."""
    if is_from("qiskit", value):
        return not isinstance(value, dict)  # its counts
    return (is_from("pennylane", value) or callable(value)) and not isinstance(value, np.ndarray)


def couplings_of(value: Any) -> Couplings:
    """The sum of |coefficient| over a Hamiltonian's terms, or the count of a circuit's gates."""
    if not is_from("qiskit", value):
        return _of_pennylane(value)
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    if isinstance(value, QuantumCircuit):
        terms = _qiskit_gates(require_no_layout(value), range(value.num_qubits))
    elif isinstance(value, SparsePauliOp) and value.parameters:
        raise InputError("The Hamiltonian has unbound parameters. Use assign_parameters.")
    elif isinstance(value, SparsePauliOp):
        terms = ((on, abs(rate)) for _, on, rate in value.simplify(atol=0).to_sparse_list())
    else:
        raise InputError(
            f"Of Qiskit's types, seriate takes a QuantumCircuit or a SparsePauliOp, but got "
            f"{type(value).__name__}. For states, use States.from_qiskit."
        )
    return Couplings(pair_weights(terms, value.num_qubits))


def require_no_layout(circuit: Any) -> Any:
    """Return a Qiskit circuit, unless it has been placed on a chip."""
    if circuit.layout is not None:
        raise CircuitError(
            "This circuit is transpiled, so its qubits are a chip's. Pass the circuit from before "
            "that, or States.from_qiskit(circuit)."
        )
    return circuit


def pair_weights(terms: Iterable[Term], n_sites: int) -> np.ndarray:
    """(n, n) weights. A term on k sites gives each of its pairs 1 / (k − 1) of its own."""
    require_sites(n_sites, "data")
    weights = np.zeros((n_sites, n_sites))
    for sites, weight in terms:
        if len(sites) > 1:
            weights[np.ix_(sites, sites)] += weight / (len(sites) - 1)
    if not np.isfinite(weights).all():
        raise InputError("The Hamiltonian has a coefficient that is NaN or infinite.")
    np.fill_diagonal(weights, 0)
    return weights


def gate_order(counts: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """An order for (n, n) counts of gates: the given one, unless another needs clearly fewer swaps.

    A gate between sites d apart on a line takes d − 1 swaps. `known` is tried first.
    """

    def swaps(order: np.ndarray) -> float:
        distances = np.abs(np.subtract.outer(*[np.argsort(order)] * 2))
        return float((counts * (distances - 1)).sum())

    given = np.arange(len(counts))
    for order in (given if known is None else known, given, path := strongest_path(counts)):
        if not swaps(order):
            return order.copy()
    best = min(path, order_of(counts, "auto"), key=swaps)
    return best if swaps(best) < (1 - _FEWER_SWAPS) * swaps(given) else given


def _qiskit_gates(circuit: Any, qubits: Sequence[int]) -> Iterator[Term]:
    number = dict(zip(circuit.qubits, qubits, strict=True))
    for instruction in circuit.data:
        if len(instruction.qubits) < 2 or instruction.is_directive():
            continue
        on, operation = [number[qubit] for qubit in instruction.qubits], instruction.operation
        # A matrix or a vector joins all of its qubits, and is slow to synthesise.
        is_dense = operation.name in ("unitary", "state_preparation", "initialize")
        if instruction.is_control_flow():
            for block in operation.blocks:
                yield from _qiskit_gates(block, on)
        elif instruction.is_standard_gate() or is_dense or not getattr(operation, "definition", 0):
            yield on, 1
        else:
            yield from _qiskit_gates(operation.definition, on)


def _of_pennylane(value: Any) -> Couplings:
    import pennylane as qp

    with qp.QueuingManager.stop_recording():
        if getattr(value, "pauli_rep", None) is None and isinstance(value, qp.operation.Operation):
            value = qp.tape.QuantumScript([value])  # a template
        elif callable(value):
            value = _traced(value)
        if isinstance(value, qp.tape.QuantumScript):
            terms = list(_pennylane_gates(value.operations))
        elif hasattr(value, "pauli_rep"):
            terms = [(list(word), abs(complex(rate))) for word, rate in _words(value).items()]
        else:
            raise InputError(f"PennyLane's {type(value).__name__} is no operator and no circuit.")
    if not (wires := list(value.wires)):
        raise InputError("The operator or circuit acts on no wire. For an array, pass it as it is.")
    if all(isinstance(wire, Integral) for wire in wires) and (wires := sorted(wires))[0] == 0:
        return Couplings(pair_weights(terms, wires[-1] + 1))
    number = {wire: k for k, wire in enumerate(wires)}
    numbered = (([number[wire] for wire in on], weight) for on, weight in terms)
    return Couplings(pair_weights(numbered, len(wires)), wires)


def _traced(function: Any) -> Any:
    import pennylane as qp

    try:
        return qp.tape.make_qscript(function.func if isinstance(function, qp.QNode) else function)()
    except TypeError as error:
        raise CircuitError(
            f"The quantum function cannot be called without arguments ({error}). Bind them, as in "
            "lambda: function(weights), or pass its tape."
        ) from error


def _pennylane_gates(operators: Iterable[Any]) -> Iterator[Term]:
    import pennylane as qp

    for operator in operators:
        if len(operator.wires) < 2 or operator.name in (*_NO_GATES, "BasisState"):
            continue
        is_gate = len(operator.wires) == 2 and "templates" not in type(operator).__module__
        is_dense = isinstance(operator, qp.operation.StatePrepBase | qp.QubitUnitary)
        if isinstance(operator, qp.ops.Exp):
            yield from ((list(word), 1) for word in _words(operator.base))
        elif is_dense or is_gate or not operator.has_decomposition:
            yield list(operator.wires), 1
        else:
            yield from _pennylane_gates(operator.decomposition())


def _words(operator: Any) -> Any:
    """The operator as a `PauliSentence`."""
    import pennylane as qp

    if operator.pauli_rep is not None:
        return operator.pauli_rep
    if isinstance(operator, qp.ops.Sum):
        return sum(map(_words, operator.operands), qp.pauli.PauliSentence())
    if len(operator.wires) > _MAX_MATRIX_WIRES:
        raise InputError(
            f"{operator.name} on {len(operator.wires)} wires has no Pauli terms. Write the "
            f"Hamiltonian as a sum of Pauli words, or of terms on up to {_MAX_MATRIX_WIRES} wires."
        )
    return qp.pauli_decompose(
        qp.matrix(operator), wire_order=operator.wires, pauli=True, check_hermitian=False
    )
