"""Decompositions of PennyLane operators that are right for gradients at every parameter value.

Some of PennyLane's own read their angles back from a matrix. That has no derivative where the
matrix is diagonal, which for a rotation is at 0, π and 2π.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.operation import Operator
from pennylane.ops import Adjoint, Controlled, ControlledOp, Exp
from pennylane.pauli import PauliWord
from scipy.linalg import hadamard

from pl_qtsne.errors import CircuitError

# One angle each, and a generator whose Pauli terms commute.
ROTATIONS = frozenset(
    {"RX", "RY", "RZ", "PhaseShift", "GlobalPhase", "MultiRZ"}
    | {"CRX", "CRY", "CRZ", "ControlledPhaseShift", "SingleExcitation", "DoubleExcitation"}
    | {"IsingXX", "IsingYY", "IsingZZ", "IsingXY"}
)
STATE_PREPARATIONS = (qp.StatePrep, qp.MottonenStatePreparation)

_MATRIX_GATES = (qp.QubitUnitary, qp.ControlledQubitUnitary, qp.SpecialUnitary)
_EXPONENTIALS = (Exp, qp.ops.Evolution)
_READ_BY_VALUE = (*STATE_PREPARATIONS, qp.AmplitudeEmbedding, qp.BasisRotation)
_MAX_LINEARISED_WIRES = 4  # 4^n rotations
_MAX_DIAGONALISED_WIRES = 10  # 2^n rotations
_ZERO = 1e-7  # an entry below this is zero to single precision


def is_differentiated(parameter: Any) -> bool:
    """Whether a gradient is being recorded. Outside `qp.grad`, `qp.numpy` arrays only claim so."""
    return not isinstance(parameter, np.ndarray) and qp.math.requires_grad(parameter)


def parameters_of(operator: Operator) -> list[Any]:
    """`operator.data`, and also what that leaves out, such as the H of `qp.evolve(H, t)`."""
    leaves = qp.pytrees.flatten(operator)[0] if operator.arithmetic_depth else []
    return [*operator.data, *(leaf for leaf in leaves if hasattr(leaf, "shape"))]


def has_control_on_zero(operator: Operator) -> bool:
    """Such controls become X gates early: PennyLane can lose them when it rebinds parameters."""
    return (
        isinstance(operator, Controlled)
        and bool(operator.data)
        and not all(operator.control_values)
    )


def decomposition(operator: Operator, derivative_order: int = 1) -> Sequence[Operator]:
    """One step towards rotations and fixed gates."""
    kind = type(operator)
    if operator.arithmetic_depth:
        if isinstance(operator, Exp) and (rotations := _exponential(operator)) is not None:
            return rotations
        if (kind in (Controlled, ControlledOp) and operator.data) or has_control_on_zero(operator):
            return _controlled(operator, derivative_order)
        if isinstance(operator, Adjoint) and not operator.base.has_adjoint:
            return [Adjoint(part) for part in decomposition(operator.base, derivative_order)[::-1]]
    if kind in _MATRIX_GATES or kind in _READ_BY_VALUE:
        _constant(operator.data[0])  # fails under torch.vmap, which hides requires_grad
        if is_differentiated(operator.data[0]):
            if kind in _MATRIX_GATES:
                return _linearised(operator, derivative_order)
            _require_no_zero(operator)
    if kind is qp.FABLE and is_differentiated(operator.data[0]):
        tolerance = operator.hyperparameters["tol"] or -1  # at 0, it drops rotations by 0
        return operator.compute_decomposition(*operator.data, operator.wires, tolerance)
    if (kind not in _EXPONENTIALS and operator.has_decomposition) or not operator.has_matrix:
        return operator.decomposition()
    if kind not in _EXPONENTIALS and operator.has_generator:
        return [Exp(operator.generator(), 1j * operator.data[0])]
    if any(map(is_differentiated, parameters_of(operator))):
        return _linearised(operator, derivative_order)
    return [qp.QubitUnitary(_constant(operator.matrix()), operator.wires)]


def first_preparation(operator: qp.StatePrep) -> list[Operator]:
    """A state's preparation from |0…0⟩, with right first derivatives at zero amplitudes too.

    There it is two rotations by zero for each basis state, and then a constant unitary.
    """
    state, wires = operator.data[0], operator.wires
    if (
        not is_differentiated(state)
        or operator.batch_size
        or len(wires) > _MAX_DIAGONALISED_WIRES
        or not _has_zero(state)
    ):
        return [operator]
    unitary, triangle = np.linalg.qr(_constant(state)[:, None], mode="complete")
    unitary, state = unitary * triangle[0, 0], qp.math.cast(state, "complex128")
    change = 2 * qp.math.dot(qp.math.convert_like(unitary.conj().T, state), state)
    rotations = []
    for k, word in enumerate(_words("IX", wires)):
        rotations.append(_pauli_rotation(-qp.math.imag(change[k]), word))
        if word:
            turned = PauliWord({**word, next(iter(word)): "Y"})
            rotations.append(_pauli_rotation(qp.math.real(change[k]), turned))
    return [*rotations, qp.QubitUnitary(unitary, wires)]


def _has_zero(tensor: Any) -> bool:
    return bool(np.abs(_constant(tensor)).min() < _ZERO)


def _constant(tensor: Any) -> np.ndarray:
    return np.asarray(qp.math.unwrap([tensor])[0], dtype=complex)


def _pauli_rotation(angle: Any, word: PauliWord) -> Operator:
    """exp(−i·angle·word / 2)."""
    if not word:
        return qp.GlobalPhase(angle / 2)
    return qp.PauliRot(angle, "".join(word.values()), list(word))


def _exponential(operator: Exp) -> list[Operator] | None:
    """exp(−itH) as rotations, or None if that would need a Trotter error or is not unitary."""
    base, terms = operator.base, operator.base.pauli_rep
    if terms and all(a.commutes_with(b) for a, b in combinations(terms, 2)):
        exponents = {word: operator.coeff * rate * (1 + 0j) for word, rate in terms.items()}
        if not all(qp.math.allclose(qp.math.real(value), 0) for value in exponents.values()):
            return None
        return [_pauli_rotation(-2 * qp.math.imag(v), word) for word, v in exponents.items()]
    exponent, n_wires = operator.coeff * (1 + 0j), len(base.wires)
    if (
        n_wires > _MAX_DIAGONALISED_WIRES
        or not (operator.batch_size or qp.math.requires_grad(exponent))
        or base.batch_size
        or any(map(is_differentiated, base.data))
        or not qp.math.allclose(qp.math.real(exponent), 0)
    ):
        return None
    matrix = _constant(qp.matrix(base))
    if not np.allclose(matrix, matrix.conj().T):
        return None
    # In its eigenbasis, H is a sum of products of Z, with the Walsh transform of its spectrum.
    energies, vectors = np.linalg.eigh(matrix)
    rates = (hadamard(2**n_wires) @ energies / 2**n_wires).tolist()
    rotations = [
        _pauli_rotation(-2 * rate * qp.math.imag(exponent), word)
        for rate, word in zip(rates, _words("IZ", base.wires), strict=True)
        if abs(rate) > 1e-14 or not word
    ]
    turns = [qp.QubitUnitary(basis, base.wires) for basis in (vectors.conj().T, vectors)]
    return [turns[0], *rotations, turns[1]]


def _words(letters: str, wires: Sequence[Any]) -> list[PauliWord]:
    choices = product(letters, repeat=len(wires))
    return [PauliWord(dict(zip(wires, choice, strict=True))) for choice in choices]


def _controlled(operator: Controlled, derivative_order: int) -> list[Operator]:
    """Each part of the base under the controls, down to rotations."""
    base, controls = operator.base, list(operator.control_wires)
    flips = [qp.X(w) for w, on in zip(controls, operator.control_values, strict=True) if not on]
    spare = {"work_wires": operator.work_wires, "work_wire_type": operator.work_wire_type}
    if flips:
        parts = [qp.ctrl(base, controls, **spare)]
    elif base.name not in ROTATIONS:
        parts = [qp.ctrl(p, controls, **spare) for p in decomposition(base, derivative_order)]
    elif len(controls) == 1 and base.name in ("RX", "RY", "RZ", "PhaseShift"):
        parts = [qp.ctrl(base, controls)]
    else:
        parts = [
            part
            for word, rate in pauli_sentence(base.generator()).items()
            for part in _controlled_rotation(
                -2 * float(np.real(rate)) * base.data[0], word, controls, spare
            )
        ]
    return [*flips, *parts, *flips]


def _controlled_rotation(
    angle: Any, word: PauliWord, controls: list[Any], spare: dict[str, Any]
) -> list[Operator]:
    """Two half rotations, which cancel unless the controls reverse the second."""
    if not word:
        phase = qp.PhaseShift(-angle / 2, controls[-1])
        return [qp.ctrl(phase, controls[:-1], **spare) if controls[:-1] else phase]
    wire, letter = next(iter(word.items()))
    flip = [qp.ctrl(qp.X(wire), controls, **spare)]
    if letter == "X":
        flip = [qp.H(wire), *flip, qp.H(wire)]
    return [_pauli_rotation(angle / 2, word), *flip, _pauli_rotation(-angle / 2, word), *flip]


def _linearised(operator: Operator, derivative_order: int) -> list[Operator]:
    """U = U₀·exp(−i Σ a_P P / 2), where U₀ is the matrix's value, as a constant.

    Every angle a_P is zero, but its first derivative is that of U.
    """
    wires = operator.wires
    if isinstance(operator, qp.BlockEncode | qp.ops.Pow):
        raise CircuitError(
            f"PennyLane cannot differentiate the matrix of {operator.name}, so its parameters must "
            "not be trainable. Write it with rotations."
        )
    if derivative_order > 1 or len(wires) > _MAX_LINEARISED_WIRES:
        raise CircuitError(
            f"{operator.name} on {len(wires)} wires is given by a trainable matrix. Such a gate "
            f"has only first derivatives, on at most {_MAX_LINEARISED_WIRES} wires. Write it with "
            "rotations, or with qp.TrotterProduct."
        )
    matrix = _linearised_exponential(operator) if isinstance(operator, Exp) else operator.matrix()
    matrix = qp.math.cast(matrix, "complex128")
    fixed, words = _constant(matrix), _words("IXYZ", wires)
    # a_P = 2·Re(i·tr(P U₀† U)) / 2^n
    duals = np.array([(word.to_mat(wires) @ fixed.conj().T).T.ravel() for word in words])
    duals = qp.math.convert_like(2j * duals / len(fixed), matrix)
    angles = qp.math.real(qp.math.dot(duals, qp.math.reshape(matrix, (-1,))))
    rotations = [_pauli_rotation(angles[k], word) for k, word in enumerate(words)]
    return [*rotations, qp.QubitUnitary(fixed, wires)]


def _linearised_exponential(operator: Exp) -> Any:
    """exp(iH) and its first derivative, by Daleckii and Krein's formula. autograd has no expm."""
    factors, terms = zip(
        *((c, w.to_mat(operator.wires)) for w, c in pauli_sentence(operator.base).items()),
        strict=True,
    )
    factors = qp.math.stack([-1j * operator.coeff * factor for factor in factors])
    fixed, paulis = _constant(factors), np.array(terms)
    if not np.allclose(fixed.imag, 0):
        raise CircuitError(f"Every gate must be unitary, but {operator.name} is not.")
    energies, vectors = np.linalg.eigh(np.tensordot(fixed.real, paulis, 1))
    means, gaps = (energies[:, None] + energies) / 2, energies[:, None] - energies
    weights = 1j * np.exp(1j * means) * np.sinc(gaps / (2 * np.pi))
    gradients = vectors @ (weights * (vectors.conj().T @ paulis @ vectors)) @ vectors.conj().T
    matrix = (vectors * np.exp(1j * energies)) @ vectors.conj().T
    like = partial(qp.math.convert_like, tensor2=factors)
    return like(matrix) + qp.math.tensordot(factors - like(fixed), like(gradients), 1)


def _require_no_zero(operator: Operator) -> None:
    if _has_zero(operator.data[0]):
        raise CircuitError(
            f"{operator.name} has a trainable array with a zero entry. There the angles of its "
            "gates have no derivative, so the gradient would be wrong. Use an array without "
            "zeros, or write the gate with rotations."
        )


def pauli_sentence(observable: Operator) -> qp.pauli.PauliSentence:
    """Any observable that has a matrix, as a sum of Pauli words."""
    if observable.pauli_rep is not None:
        return observable.pauli_rep
    return qp.pauli_decompose(
        qp.matrix(observable), wire_order=observable.wires, pauli=True, check_hermitian=False
    )
