"""`States`: the base class of all sets of quantum states, and checks of their input arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from pl_qtsne.errors import InputError
from pl_qtsne.mps.conversion import holds_mps

if TYPE_CHECKING:
    from pennylane.operation import Operator

    from pl_qtsne.circuits.preparation import Preparation
    from pl_qtsne.circuits.readouts import Word
    from pl_qtsne.states.mps import MpsStates
    from pl_qtsne.states.tiles import TiledMatrix


class Estimates(NamedTuple):
    """(states, words) expectation values of Pauli words, and their shot counts (inf if exact)."""

    means: np.ndarray
    shots: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        """The (states, words) variance of each mean, with add-one smoothing of the outcomes."""
        return (1 - (self.means / (1 + 2 / self.shots)) ** 2).clip(0) / self.shots


class States(ABC):
    """N states of `n_qubits` qubits. Make them with one of the `from_…` methods.

    Index them as you would an array: `states[::2]`, `states[mask]`, `train_test_split(states)`.
    Qubit 0 is the highest bit of an amplitude's index, as in PennyLane.

    Examples:
        >>> from pl_qtsne import States
        >>> states = States.from_vectors([[1, 0], [0, 1], [0.6, 0.8]])
        >>> len(states), states.n_qubits
        (3, 1)
        >>> states[1:]
        <States: 2 state vectors of 1 qubits>
    """

    kind: ClassVar[str]
    needs_device: ClassVar[bool] = False  # whether the states are measured on the user's device
    n_qubits: int
    n_shots: int | None = None  # of each state, if it is known only by measurements
    are_pure = True

    @staticmethod
    def from_vectors(vectors: Any) -> "States":
        """Pure states from amplitudes of shape (N, 2**n), in PennyLane's wire order.

        Examples:
            >>> from pl_qtsne import States
            >>> States.from_vectors([[1, 0, 0, 0], [0.6, 0, 0, 0.8j]])
            <States: 2 state vectors of 2 qubits>
        """
        from pl_qtsne.states.arrays import VectorStates

        return VectorStates.checked(vectors)

    @staticmethod
    def from_density_matrices(matrices: Any) -> "States":
        """Mixed states from matrices of shape (N, 2**n, 2**n), in PennyLane's wire order.

        Examples:
            >>> from pl_qtsne import States
            >>> States.from_density_matrices([[[1, 0], [0, 0]], [[0.5, 0], [0, 0.5]]])
            <States: 2 density matrices of 1 qubits>
        """
        from pl_qtsne.states.arrays import MixedStates

        return MixedStates.checked(matrices)

    @staticmethod
    def from_circuit(qfunc: Callable[..., Any], params: Any, n_qubits: int) -> "States":
        """The N states qfunc(params[i])|0…0⟩, for a quantum function and params of shape (N, …).

        The function applies gates to wires 0 to n_qubits − 1 and measures nothing. If it needs an
        argument `wires`, it is given these.

        Examples:
            >>> import pennylane as qp
            >>> from pl_qtsne import States
            >>> def entangled(x):
            ...     qp.RY(x[0], wires=0)
            ...     qp.CNOT([0, 1])
            >>> States.from_circuit(entangled, [[0.1], [0.2], [0.3]], n_qubits=2)
            <States: 3 circuits of 2 qubits>
        """
        from pl_qtsne.states.circuits import traced_states

        return traced_states(qfunc, params, n_qubits)

    @staticmethod
    def from_qiskit(circuits_or_statevectors: Any) -> "States":
        """States from Qiskit's circuits, `Statevector`s or `DensityMatrix`es.

        Qiskit's qubit k becomes wire k, which reverses the bits of an amplitude's index.

        Examples:
            >>> from qiskit.quantum_info import Statevector
            >>> from pl_qtsne import States
            >>> states = States.from_qiskit([Statevector.from_label("01")])  # qubit 0 is 1
            >>> abs(states.vectors)
            array([[0., 0., 1., 0.]])
        """
        from pl_qtsne.states.from_qiskit import converted_states

        return converted_states(circuits_or_statevectors)

    @staticmethod
    def from_samples(samples: Any) -> "States":
        """Shots in one basis: (N, shots, n) bits, or a list of (shots, n) arrays or of counts.

        Column k of an array is qubit k. Counts are read as Qiskit's: the rightmost bit is qubit 0.
        No circuit can act on such data, so a map takes their correlators as its circuit's input.

        Examples:
            >>> from pl_qtsne import States
            >>> States.from_samples([{"01": 60, "10": 40}, {"00": 70}])
            <States: 2 sets of samples of 2 qubits>
        """
        from pl_qtsne.states.samples import checked_samples

        return checked_samples(samples)

    @staticmethod
    def from_shadows(bits: Any, recipes: Any = None, *, unitaries: Any = None) -> "States":
        """Classical shadows of shape (N, shots, n), as `qp.classical_shadow` gives for each state.

        A recipe of 0, 1 or 2 measures X, Y or Z, and a bit of 0 is the outcome +1. The bases may be
        random or fixed, and lists may hold unequal numbers of shots. For general rotations before
        Z, pass (N, settings, shots, n) bits and (N, settings, n, 2, 2) `unitaries`.

        Examples:
            >>> import numpy as np
            >>> from pl_qtsne import States
            >>> rng = np.random.default_rng(0)
            >>> bits, recipes = rng.integers(2, size=(5, 100, 3)), rng.integers(3, size=(5, 100, 3))
            >>> States.from_shadows(bits, recipes)
            <States: 5 classical shadows of 3 qubits>
        """
        from pl_qtsne.states.rotated import checked_rotations
        from pl_qtsne.states.shadows import Shadows

        if (recipes is None) == (unitaries is None):
            raise InputError(
                "from_shadows takes either recipes or unitaries=, and exactly one of them. For "
                "shots in one basis, use States.from_samples."
            )
        if recipes is None:
            return checked_rotations(bits, unitaries)
        return Shadows.checked(bits, recipes)

    @staticmethod
    def from_mps(items: Any) -> "States":
        """Matrix product states: TeNPy's, quimb's, or lists of (left, physical, right) arrays.

        Site k is qubit k, and spin up is |0⟩. Chains are finite and open, bond dimensions may
        differ, and each state is normalised here.

        Examples:
            >>> import numpy as np
            >>> from pl_qtsne import States
            >>> up, plus = np.reshape([1, 0], (1, 2, 1)), np.ones((1, 2, 1))
            >>> States.from_mps([[up] * 50, [plus] * 50])
            <States: 2 matrix product states of 50 qubits>
        """
        from pl_qtsne.states.mps import MpsStates

        return MpsStates.checked(items)

    @property
    def vectors(self) -> np.ndarray:
        """The (N, 2**n) amplitudes of states that were given as vectors."""
        raise AttributeError(f"These states are {self.kind}, and hold no state vectors.")

    @property
    def density_matrices(self) -> np.ndarray:
        """The (N, 2**n, 2**n) matrices of states that were given as vectors or as matrices."""
        raise AttributeError(f"These states are {self.kind}, and hold no density matrices.")

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def default_metric(self) -> str:
        return "infidelity"

    def as_mps(self) -> "MpsStates | None":
        """The same states as MPS, if they are too wide for state vectors and have small bonds."""
        return None

    def permuted(self, order: Sequence[int] | np.ndarray) -> "States":
        """The states whose qubit k is qubit `order[k]` of these.

        Examples:
            >>> from pl_qtsne import States
            >>> abs(States.from_vectors([0, 1, 0, 0]).permuted([1, 0]).vectors)
            array([[0., 0., 1., 0.]])
        """
        from pl_qtsne.states.permutation import permuted

        if len(order) != self.n_qubits or set(order) != set(range(self.n_qubits)):
            raise InputError(
                f"order must hold each qubit from 0 to {self.n_qubits - 1} once, but it is {order}."
            )
        return permuted(self, np.asarray(order, int))

    @abstractmethod
    def preparations(self) -> "list[Preparation]":
        """The circuits or amplitudes that prepare the states, grouped by their gates."""

    def identity(self) -> list[Any]:
        """The arrays and gates that identify these states, for hashing."""
        return [self.n_qubits, self.preparations()]

    def expval(self, observables: "Operator | Sequence[Operator]") -> np.ndarray:
        """The (N,) expectation values of a PennyLane observable, or (N, k) of a list of k.

        Wire k is qubit k, and no device is used. Measured states estimate each Pauli word from the
        shots whose bases match it, and refuse an observable with a word that has none.

        Examples:
            >>> import pennylane as qp
            >>> from pl_qtsne import States
            >>> States.from_vectors([[1, 0], [0.6, 0.8]]).expval(qp.X(0) + qp.Z(0)).round(2)
            array([1.  , 0.68])
            >>> States.from_samples([{"01": 75, "11": 25}]).expval([qp.Z(0), qp.Z(1)])
            array([[-1. ,  0.5]])
        """
        from pl_qtsne.circuits.readouts import Readouts

        is_list = isinstance(observables, list | tuple)
        readouts = Readouts.of(observables if is_list else [observables])
        if (last := max(readouts.wires, default=0)) >= self.n_qubits:
            raise InputError(
                f"An observable acts on wire {last}, but these states have the qubits 0 to "
                f"{self.n_qubits - 1}."
            )
        means = self._word_means(readouts.words) if readouts.words else np.zeros((len(self), 0))
        values = means @ readouts.coefficients + readouts.offsets
        return values if is_list else values[:, 0]

    def _word_means(self, words: "Sequence[Word]") -> np.ndarray:
        return self.expectations(words).means

    def expectations(self, words: "Sequence[Word]") -> Estimates:
        """The (states, words) expectation values of Pauli words, found without a device."""
        from pl_qtsne.states.exact import run_preparations

        return run_preparations(self.preparations(), tuple(words))

    def local_expectations(self) -> Estimates:
        """`expectations` of every word on one or two qubits, in the order of `local_words`."""
        from pl_qtsne.circuits.readouts import local_words

        return self.expectations(local_words(self.n_qubits))

    def overlaps(self) -> "TiledMatrix":
        """The (N, N) overlaps Tr(ρ_i ρ_j), computed classically. For pure states, |⟨ψ_i|ψ_j⟩|²."""
        from pl_qtsne.states.exact import pure_overlaps

        return pure_overlaps(self.preparations())

    def uhlmann_fidelities(self) -> "TiledMatrix":
        """The (N, N) Uhlmann fidelities (Tr √(√ρ_i ρ_j √ρ_i))², computed classically."""
        return self.overlaps()

    @abstractmethod
    def _take(self, rows: np.ndarray) -> "States": ...

    @abstractmethod
    def __len__(self) -> int: ...

    def __getitem__(self, key: Any) -> "States":
        rows = np.atleast_1d(np.arange(len(self))[key])
        if rows.ndim > 1 or not len(rows):
            raise IndexError(f"An index must choose a list of one or more states, not {key!r}.")
        return self._take(rows)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "States are no array. Pass them as they are to QuantumTSNE, seriate or fidelity_matrix."
        )

    def __repr__(self) -> str:
        return f"<States: {len(self):,} {self.kind} of {self.n_qubits} qubits>"


def require_states(states: object) -> States:
    """Return `states` if they are `States`, and say how to make them otherwise."""
    if isinstance(states, States):
        return states
    if holds_mps(states):
        raise InputError("Expected States, but got MPS. Wrap them in States.from_mps.")
    raise InputError(
        f"Expected States, but got {type(states).__name__}. Wrap amplitudes in "
        "States.from_vectors, or use another of the States.from_… methods."
    )


def refuse_first(faulty: Any, reason: Callable[[int], str]) -> None:
    """Raise `InputError` with `reason(k)` for the first state k in the (N,) mask `faulty`."""
    if faulty.any():
        state = int(faulty.argmax())
        others = f" In all, {faulty.sum():,} states have such a fault." if faulty.sum() > 1 else ""
        raise InputError(f"State {state} {reason(state)}.{others}")


def as_numbers(name: str, values: Any) -> np.ndarray:
    """A numeric NumPy array from an array or a tensor. `name` is used in errors."""
    if type(values).__module__.startswith("qiskit."):  # or its qubits would come out reversed
        raise InputError(f"{name} is Qiskit's {type(values).__name__}. Use States.from_qiskit.")
    try:
        array = np.asarray(values.numpy(force=True) if hasattr(values, "detach") else values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, but its type is {array.dtype}.")
    return array


def stacked(name: str, values: Any) -> np.ndarray:
    """An array with a row for each state, from an array or from a list of arrays of one shape."""
    is_list = isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object)
    if not (is_list and len(values)):
        array = as_numbers(name, values)
    else:
        parts = [as_numbers(f"State {k} in {name}", part) for k, part in enumerate(values)]
        refuse_first(
            np.array([part.shape != parts[0].shape for part in parts]),
            lambda k: (
                f"has shape {parts[k].shape} in {name}, unlike state 0 with {parts[0].shape}: "
                "all states must have the same size and number of qubits"
            ),
        )
        array = np.stack(parts)
    if not array.ndim or not len(array):
        raise InputError(f"{name} must hold at least one state, but its shape is {array.shape}.")
    return array
