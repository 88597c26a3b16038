"""States given as state vectors or density matrices."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.errors import InputError, TooLargeError, require_memory
from pl_qtsne.progress import showing
from pl_qtsne.states.base import States, refuse_first, stacked
from pl_qtsne.states.tiles import MAX_SIDE, TiledMatrix

NORM_TOLERANCE = 1e-2  # of the total probability: amplitudes printed as 0.71 pass
MAX_MIXED_QUBITS = 12
_MATRIX_TOLERANCE = 1e-4  # for asymmetry and negative eigenvalues: single precision passes
_NEGLIGIBLE_WEIGHT = 1e-14


class VectorStates(States):
    """Pure states, stored as (N, 2**n) complex unit vectors."""

    kind = "state vectors"

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors, self.n_qubits = vectors, vectors.shape[1].bit_length() - 1

    @classmethod
    def checked(cls, values: Any) -> Self:
        given = np.atleast_2d(stacked("vectors", _from_qutip(values, as_matrices=False)))
        if given.ndim == 3 and given.shape[2] == 1:
            given = given[..., 0]
        if given.ndim != 2:
            raise InputError(
                f"vectors must have shape (N, 2**n), but they have {given.shape}. For matrices, "
                "use States.from_density_matrices."
            )
        vectors = _finite_copy(given, n_copies=1)
        parts = vectors.view(float)
        totals = np.einsum("ij,ij->i", parts, parts)
        refuse_first(totals == 0, lambda _: "has only zeros, and is no quantum state")
        refuse_first(
            np.abs(totals - 1) > NORM_TOLERANCE,
            lambda k: f"has norm {np.sqrt(totals[k]):.4g}, and must be normalised to 1",
        )
        vectors /= np.sqrt(totals)[:, None]
        return cls(vectors)

    @property
    def vectors(self) -> np.ndarray:
        return _read_only(self._vectors)

    @property
    def density_matrices(self) -> np.ndarray:
        require_memory(16 * len(self) * 4**self.n_qubits, "Forming the matrices", "Use vectors.")
        return self._vectors[:, :, None] * self._vectors[:, None].conj()

    def preparations(self) -> list[Preparation]:
        return [Preparation.of_amplitudes(self._vectors)]

    def _take(self, rows: np.ndarray) -> States:
        return VectorStates(self._vectors[rows])

    def __len__(self) -> int:
        return len(self._vectors)


class MixedStates(States):
    """Density matrices ρ = A A†, stored as (N, 2**n, rank) factors A, which are purifications."""

    kind, default_metric = "density matrices", "hilbert_schmidt"

    def __init__(self, factors: np.ndarray) -> None:
        self.factors, self.n_qubits = factors, factors.shape[1].bit_length() - 1
        self.are_pure = factors.shape[2] == 1

    @classmethod
    def checked(cls, values: Any) -> Self:
        given = stacked("matrices", _from_qutip(values, as_matrices=True))
        if given.ndim == 2 and given.shape[0] == given.shape[1]:
            given = given[None]
        if given.ndim != 3 or given.shape[1] != given.shape[2]:
            raise InputError(
                f"matrices must have shape (N, 2**n, 2**n), but they have {given.shape}. For "
                "vectors, use States.from_vectors."
            )
        if given.shape[1] > 2**MAX_MIXED_QUBITS:
            raise TooLargeError(
                f"Density matrices can have at most {MAX_MIXED_QUBITS} qubits, but these have "
                f"{given.shape[1]:,} rows."
            )
        matrices = _finite_copy(given, n_copies=4)
        asymmetry = np.abs(matrices - matrices.conj().mT).max(axis=(1, 2))
        refuse_first(
            asymmetry > _MATRIX_TOLERANCE,
            lambda k: f"fails to be Hermitian, by {asymmetry[k]:.3g}, so it is no density matrix",
        )
        traces = np.trace(matrices, axis1=1, axis2=2).real
        refuse_first(
            np.abs(traces - 1) > NORM_TOLERANCE,
            lambda k: f"has trace {traces[k]:.4g}, where a density matrix has 1",
        )
        with showing("Diagonalising the density matrices"):
            weights, vectors = np.linalg.eigh(matrices)
        refuse_first(
            weights[:, 0] < -_MATRIX_TOLERANCE,
            lambda k: (
                f"has the negative eigenvalue {weights[k, 0]:.3g}, so it is no density matrix"
            ),
        )
        return cls.of_spectra(weights, vectors)

    @classmethod
    def of_spectra(cls, weights: np.ndarray, vectors: np.ndarray) -> Self:
        """States from the (N, 2**n) eigenvalues and (N, 2**n, 2**n) eigenvectors of `eigh`."""
        # The square root would turn rounding errors of 1e-16 into fidelities that are off by 1e-8.
        weights = np.where(weights > _NEGLIGIBLE_WEIGHT, weights, 0)
        weights /= weights.sum(axis=1, keepdims=True)
        rank = 1 << (int(np.count_nonzero(weights, axis=1).max()) - 1).bit_length()
        return cls(vectors[..., -rank:] * np.sqrt(weights[:, None, -rank:]))

    @cached_property
    def _matrices(self) -> np.ndarray:
        return self.factors @ self.factors.conj().mT

    @property
    def density_matrices(self) -> np.ndarray:
        return _read_only(self._matrices)

    @property
    def coordinates(self) -> np.ndarray:
        """(N, 2 · 4**n) real vectors whose dot products are Tr(ρσ)."""
        return self._matrices.reshape(len(self), -1).view(float)

    def overlaps(self) -> TiledMatrix:
        return TiledMatrix(np.inner, [self.coordinates], MAX_SIDE)

    def uhlmann_fidelities(self) -> TiledMatrix:
        """The squared trace norm of A†B, for ρ = AA† and σ = BB†."""
        if self.are_pure:
            return self.overlaps()
        side = min(max(len(self) // 16, 1), MAX_SIDE)  # tiles on the diagonal do their work twice
        return TiledMatrix(_squared_trace_norms, [self.factors], side, diagonal=1)

    def preparations(self) -> list[Preparation]:
        return [Preparation.of_amplitudes(self.factors.reshape(len(self), -1))]

    def _take(self, rows: np.ndarray) -> States:
        return MixedStates(self.factors[rows])

    def __len__(self) -> int:
        return len(self.factors)


def nearest_weights(estimates: np.ndarray) -> np.ndarray:
    """Project the last axis onto the probability simplex.

    Applied to eigenvalues, this gives the nearest density matrix.
    """
    falling = np.sort(estimates)[..., ::-1]
    shifts = (np.cumsum(falling, axis=-1) - 1) / np.arange(1, falling.shape[-1] + 1)
    return np.maximum(estimates - shifts.max(axis=-1, keepdims=True), 0)


def _squared_trace_norms(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.array([np.linalg.svdvals(a.conj().T @ right).sum(axis=1) ** 2 for a in left])


def _from_qutip(values: Any, as_matrices: bool) -> Any:
    """The arrays of one or more of QuTiP's `Qobj`, and anything else as it is."""
    items: Any = [values] if _is_qobj(values) else values
    is_list = isinstance(items, list | tuple) or getattr(items, "dtype", None) == "O"
    if not (is_list and getattr(items, "ndim", 1) and any(map(_is_qobj, items))):
        return values
    side = max(max(item.shape) for item in items if _is_qobj(item))
    n_cells = max(item.shape[0] * item.shape[1] for item in items if _is_qobj(item))
    n_bytes = 32 * len(items) * (side**2 if as_matrices else n_cells)
    require_memory(n_bytes, "Holding the states", "Take fewer of them.")
    return [_qobj_array(k, x, as_matrices) if _is_qobj(x) else x for k, x in enumerate(items)]


def _is_qobj(item: Any) -> bool:
    return hasattr(item, "isket") and hasattr(item, "full")


def _qobj_array(state: int, item: Any, as_matrix: bool) -> np.ndarray:
    item = item.dag() if item.isbra else item
    if not (item.isket or (item.isoper and as_matrix)):
        advice = " Use States.from_density_matrices." * item.isoper
        raise InputError(f"State {state} is a Qobj of type {item.type!r}, and no ket.{advice}")
    # One dimension alone is what Qobj gives any plain array.
    if len(dims := item.dims[0]) > 1 and set(dims) != {2}:
        raise InputError(f"State {state} has sites of dimensions {dims}, where a qubit has 2.")
    if not item.isket:
        return item.full()
    vector = item.full().ravel()
    return np.outer(vector, vector.conj()) if as_matrix else vector


def _finite_copy(given: np.ndarray, n_copies: int) -> np.ndarray:
    size = given.shape[1]
    if size < 2 or size & (size - 1):
        raise InputError(
            f"State 0 has length {size:,}, and must have a power of two: 2**n for n qubits. The "
            f"array has shape {given.shape}, and each state must be a row of it."
        )
    require_memory(17 * n_copies * given.size, "Holding the states", "Take fewer of them.")
    copy = np.array(given, dtype=complex, order="C")
    refuse_first(
        ~np.isfinite(copy).reshape(len(copy), -1).all(axis=1),
        lambda _: "holds NaN or infinity",
    )
    return copy


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
