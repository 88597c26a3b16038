"""Ground states of open spin chains, by exact diagonalisation."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import eigsh

from pl_qtsne.errors import InputError, require_count, require_memory
from pl_qtsne.seeds import generator
from pl_qtsne.states import States

MAX_SPINS = 20
_MAX_DENSE = 64


def ising_chain(n_qubits: int = 8, fields: Any = None) -> tuple[States, pd.Series]:
    """Ground states of H = −Σ Z_i Z_i+1 − h Σ X_i, and their fields h.

    The chain is ordered for |h| < 1. By default, 100 fields run from 0.02 to 2. The state is the
    one that flipping every spin leaves unchanged, up to a sign, even where another is as low.
    """
    values = _values("fields", fields, np.linspace(0.02, 2, 100))
    vectors = _room_for(len(values), n_qubits)
    half = np.arange(2 ** (n_qubits - 1))  # the basis states with spin 0 up stand for both
    bonds = diags_array(-_alignments(half, n_qubits).sum(axis=0).astype(float))
    flipped = half ^ np.array([half[-1], *2 ** np.arange(n_qubits - 1)])[:, None]
    field = _hops(np.broadcast_to(half, flipped.shape).ravel(), flipped.ravel(), 1.0, len(half))
    signs = (-1.0) ** np.bitwise_count(np.arange(2**n_qubits))
    for vector, h in zip(vectors, values, strict=True):
        lowest = _lowest(bonds - abs(h) * field)
        vector[:] = np.concatenate([lowest, lowest[::-1]]) / np.sqrt(2) * (signs if h < 0 else 1)
    return States.from_vectors(vectors), pd.Series(values, name="field")


def xxz_chain(n_qubits: int = 8, anisotropies: Any = None) -> tuple[States, pd.Series]:
    """Ground states of H = Σ X_i X_i+1 + Y_i Y_i+1 + Δ Z_i Z_i+1, and their anisotropies Δ.

    The chain is a ferromagnet for Δ ≤ −1, where the state is |0…0⟩, critical up to Δ = 1, and an
    antiferromagnet beyond. By default, 100 values run from −1.5 to 2.5.
    """
    values = _values("anisotropies", anisotropies, np.linspace(-1.5, 2.5, 100))
    vectors = _room_for(len(values), n_qubits)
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
    """Ground states of H = Σ J_i σ_i·σ_i+1 with each J_i uniform on [0, 2], and their couplings."""
    vectors = _room_for(require_count("n_states", n_states), n_qubits)
    couplings = generator(random_state).uniform(0, 2, (n_states, n_qubits - 1))
    sector = _Sector(n_qubits)
    for vector, row in zip(vectors, couplings, strict=True):
        vector[sector.states] = sector.ground_state(row, 1.0)
    return States.from_vectors(vectors), pd.DataFrame(couplings).add_prefix("J")


class _Sector:
    """The basis states with half of the spins down, rounded down, which hold the ground state."""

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
        hops = _hops(self._sources, self._targets, -2 * couplings[self._bonds], len(self.states))
        lowest = _lowest(hops + diags_array(anisotropy * couplings @ self._alignments))
        return self._signs * lowest


def _alignments(states: np.ndarray, n_spins: int) -> np.ndarray:
    """Z_i Z_i+1 for each bond and basis state."""
    return (1 - 2 * ((states ^ states >> 1) >> np.arange(n_spins - 2, -1, -1)[:, None] & 1)).astype(
        np.int8
    )


def _hops(sources: np.ndarray, targets: np.ndarray, amplitudes: Any, size: int) -> csr_array:
    entries = np.broadcast_to(amplitudes, sources.shape)
    return csr_array((entries, (targets, sources)), shape=(size, size))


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


def _room_for(n_states: int, n_qubits: int) -> np.ndarray:
    require_count("n_qubits", n_qubits, lowest=2, highest=MAX_SPINS)
    require_memory(24 * n_states << n_qubits, "Holding the ground states", "Take fewer of them.")
    return np.zeros((n_states, 2**n_qubits))
