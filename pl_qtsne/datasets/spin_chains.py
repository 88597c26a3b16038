"""Ground states of open spin chains, by exact diagonalisation."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import eigsh

from pl_qtsne.errors import InputError, require_count, require_memory
from pl_qtsne.seeds import generator
from pl_qtsne.states import States
from pl_qtsne.states.base import as_numbers

MAX_SPINS = 20
_MAX_DENSE = 64


def ising_chain(n_qubits: int = 8, fields: Any = None) -> tuple[States, pd.Series]:
    """Ground states of H = −Σ Z_i Z_i+1 − h Σ X_i, and their fields h.

    The chain is ordered for |h| < 1. By default, 100 fields run from 0.02 to 2. The state is the
    one that flipping every spin leaves unchanged, up to a sign, even where another is as low.

    Examples:
        >>> from pl_qtsne import datasets
        >>> states, fields = datasets.ising_chain(2, fields=[0.0, 1.0])
        >>> states.vectors[0].real.round(3)  # without a field, a GHZ state
        array([0.707, 0.   , 0.   , 0.707])
    """
    values = _values("fields", fields, np.linspace(0.02, 2, 100))
    vectors = _allocate(len(values), n_qubits)
    half = np.arange(2 ** (n_qubits - 1))  # the basis states with spin 0 up stand for both
    bonds = diags_array(-_alignments(half, n_qubits).sum(axis=0).astype(float))
    field = transverse_field(n_qubits).sorted_indices()
    signs = (-1.0) ** np.bitwise_count(np.arange(2**n_qubits))
    for vector, h in zip(vectors, values, strict=True):
        vector[:] = even_ground_state(bonds - abs(h) * field) * (signs if h < 0 else 1)
    return States.from_vectors(vectors), pd.Series(values, name="field")


def xxz_chain(n_qubits: int = 8, anisotropies: Any = None) -> tuple[States, pd.Series]:
    """Ground states of H = Σ X_i X_i+1 + Y_i Y_i+1 + Δ Z_i Z_i+1, and their anisotropies Δ.

    The chain is a ferromagnet for Δ ≤ −1, where the state is |0…0⟩, critical up to Δ = 1, and an
    antiferromagnet beyond. By default, 100 values run from −1.5 to 2.5.

    Examples:
        >>> from pl_qtsne import datasets
        >>> states, anisotropies = datasets.xxz_chain(2, anisotropies=[-2.0, 1.0])
        >>> abs(states.vectors).round(3).tolist()  # a ferromagnet and a singlet
        [[1.0, 0.0, 0.0, 0.0], [0.0, 0.707, 0.707, 0.0]]
    """
    values = _values("anisotropies", anisotropies, np.linspace(-1.5, 2.5, 100))
    vectors = _allocate(len(values), n_qubits)
    sector = _Sector(n_qubits)
    for vector, anisotropy in zip(vectors, values, strict=True):
        if anisotropy <= -1:
            vector[0] = 1
        else:
            vector[sector.states] = sector.ground_state(np.ones(n_qubits - 1), anisotropy)
    return States.from_vectors(vectors), pd.Series(values, name="anisotropy")


def heisenberg_chains(
    n_qubits: int = 8, n_states: int = 100, random_state: Any = None
) -> tuple[States, pd.DataFrame]:
    """Ground states of H = Σ J_i σ_i·σ_i+1, and their (n_states, n_qubits − 1) couplings J.

    Each J_i is uniform on [0, 2].

    Examples:
        >>> from pl_qtsne import datasets
        >>> states, couplings = datasets.heisenberg_chains(4, n_states=10, random_state=0)
        >>> states, couplings.shape
        (<States: 10 state vectors of 4 qubits>, (10, 3))
    """
    vectors = _allocate(require_count("n_states", n_states), n_qubits)
    couplings = generator(random_state).uniform(0, 2, (n_states, n_qubits - 1))
    sector = _Sector(n_qubits)
    for vector, row in zip(vectors, couplings, strict=True):
        vector[sector.states] = sector.ground_state(row, 1.0)
    return States.from_vectors(vectors), pd.DataFrame(couplings).add_prefix("J")


def cluster_ising_chain(
    n_qubits: int = 9, fields: Any = None, random_state: Any = 0
) -> tuple[States, pd.DataFrame]:
    """Ground states of H = −Σ Z_i−1 X_i Z_i+1 − h1 Σ X_i − h2 Σ X_i X_i+1, and their (N, 2) fields.

    Small fields give the cluster phase, which is symmetry-protected (SPT). A large h1 or h2 gives
    a paramagnet, and h2 below about −1 an antiferromagnet. The first and last terms are X Z and
    Z X, so there are no edge modes. By default there are 300 random fields, with h1 from 0.05 to
    1.6 and h2 from −1.6 to 1.6.

    Examples:
        >>> from pl_qtsne import datasets
        >>> states, fields = datasets.cluster_ising_chain(3, fields=[[0.0, 0.0], [1.5, 0.0]])
        >>> states.expectations([((0, "Z"), (1, "X"), (2, "Z"))]).means.round(2).ravel().tolist()
        [1.0, 0.32]
    """
    if fields is None:
        fields = generator(random_state).uniform([0.05, -1.6], 1.6, (300, 2))
    values = np.atleast_2d(as_numbers("fields", fields))
    if values.shape[1:] != (2,) or values.dtype.kind == "c" or not np.isfinite(values).all():
        raise InputError(f"fields must be (N, 2) finite numbers, with h1 and h2, not {fields!r}.")
    vectors = _allocate(len(values), n_qubits)
    basis, spins = np.arange(2**n_qubits), 1 << np.arange(n_qubits)
    signs = (-1.0) ** np.bitwise_count(basis[:, None] & (spins << 1 | spins >> 1))
    flipped = (basis[:, None] ^ np.r_[spins, 3 * spins[:-1]]).ravel()
    starts = np.arange(len(basis) + 1) * (2 * n_qubits - 1)
    start = np.random.default_rng(0).normal(size=len(basis))
    for vector, (h1, h2) in zip(vectors, values, strict=True):
        entries = np.c_[-signs - h1, np.full((len(basis), n_qubits - 1), -h2)].ravel()
        hamiltonian = csr_array((entries, flipped, starts))
        vector[:] = eigsh(hamiltonian, k=1, which="SA", v0=start, tol=1e-10)[1][:, 0]
    return States.from_vectors(vectors), pd.DataFrame(values, columns=["h1", "h2"], dtype=float)


def transverse_field(n_spins: int) -> csr_array:
    """Σ X_i in the even sector of the global spin flip, on the basis states with spin 0 up."""
    half = np.arange(2 ** (n_spins - 1), dtype=np.int32)
    # Flipping spin 0 is the same as flipping all the others.
    flipped = half[:, None] ^ np.array([half[-1], *2 ** np.arange(n_spins - 1)], dtype=np.int32)
    return csr_array((np.ones(flipped.size), flipped.ravel(), n_spins * np.arange(len(half) + 1)))


def even_ground_state(hamiltonian: csr_array) -> np.ndarray:
    """The (2**n,) ground state of a Hamiltonian given in the basis of `transverse_field`."""
    half = _lowest(hamiltonian)
    return np.concatenate([half, half[::-1]]) / np.sqrt(2)


class _Sector:
    """The sector with n // 2 spins down, which holds the antiferromagnetic ground state."""

    def __init__(self, n_spins: int) -> None:
        every = np.arange(2**n_spins)
        self.states = every[np.bitwise_count(every) == n_spins // 2]
        self._alignments = _alignments(self.states, n_spins)
        self._bonds, self._sources = np.nonzero(self._alignments < 0)
        swapped = self.states[self._sources] ^ 3 << (n_spins - 2 - self._bonds)
        self._targets = np.searchsorted(self.states, swapped)
        self._signs = (-1.0) ** np.bitwise_count(self.states & 0x55555555)

    def ground_state(self, couplings: np.ndarray, anisotropy: float) -> np.ndarray:
        # Turning every other spin about Z makes all hops negative, and so the amplitudes positive.
        entries = -2 * couplings[self._bonds], (self._targets, self._sources)
        hops = csr_array(entries, shape=(len(self.states),) * 2)
        lowest = _lowest(hops + diags_array(anisotropy * couplings @ self._alignments))
        return self._signs * lowest


def _alignments(states: np.ndarray, n_spins: int) -> np.ndarray:
    """The (bonds, states) values of Z_i Z_i+1."""
    return (1 - 2 * ((states ^ states >> 1) >> np.arange(n_spins - 2, -1, -1)[:, None] & 1)).astype(
        np.int8
    )


def _lowest(hamiltonian: Any) -> np.ndarray:
    """The ground state of a matrix with no positive entry off its diagonal."""
    size = hamiltonian.shape[0]
    if size <= _MAX_DENSE:
        return np.abs(np.linalg.eigh(hamiltonian.toarray())[1][:, 0])
    # An even start keeps to the symmetric states, away from a partner of almost the same energy.
    return np.abs(eigsh(hamiltonian, k=1, which="SA", v0=np.ones(size))[1][:, 0])


def _values(name: str, given: Any, default: np.ndarray) -> np.ndarray:
    values = default if given is None else np.atleast_1d(given)
    if values.ndim > 1 or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"{name} must be a list of finite numbers, but it is {given!r}.")
    return values.astype(float)


def _allocate(n_states: int, n_qubits: int) -> np.ndarray:
    require_count("n_qubits", n_qubits, lowest=2, highest=MAX_SPINS)
    require_memory(24 * n_states << n_qubits, "Holding the ground states", "Take fewer of them.")
    return np.zeros((n_states, 2**n_qubits))
