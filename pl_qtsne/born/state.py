"""A matrix product state of qubits, as a distribution over bitstrings."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.born.samples import as_bits, distribution, entropy
from pl_qtsne.errors import InputError, TooLargeError, require_count, require_memory
from pl_qtsne.seeds import generator

MAX_SITES = 100_000
MAX_BOND_DIMENSION = 256
MAX_LISTED_SITES = 26
_ROWS_AT_ONCE = 2**12


class MatrixProductState:
    """ψ(x) = A¹[x₁] A²[x₂] ⋯ Aⁿ[xₙ] / √Z, with the probabilities P(x) = |ψ(x)|².

    Args:
        cores: An array of shape (left bond, 2, right bond) for each site, in any gauge and of any
            norm. The attribute `cores` holds them normalised and right-canonical.

    Examples:
        >>> import numpy as np
        >>> from pl_qtsne.born import MatrixProductState
        >>> bell = MatrixProductState([np.eye(2).reshape(1, 2, 2), np.eye(2).reshape(2, 2, 1)])
        >>> bell.probabilities()
        array([0.5, 0. , 0. , 0.5])
    """

    def __init__(self, cores: Sequence[Any]) -> None:
        self.cores = _right_canonical(_checked(cores))

    @one_blas_thread()  # or the last bit would depend on what other threads are doing
    def log_probabilities(self, samples: Any) -> np.ndarray:
        """log P(x) of each row, which is −∞ where the amplitude is zero."""
        bits = as_bits(samples, len(self.cores))
        logs = np.zeros(len(bits))
        for rows in _chunks(len(bits)):
            vectors = np.ones((len(bits[rows]), 1))
            for site, core in enumerate(self.cores):
                vectors, chances = _follow(*_branches(vectors, core), bits[rows, site])
                with np.errstate(divide="ignore"):
                    logs[rows] += np.log(chances)
        return logs

    def probabilities(self) -> np.ndarray:
        """P(x) of all 2^n bitstrings, with site 0 as the highest bit, as on PennyLane's wires."""
        n_sites = len(self.cores)
        if n_sites > MAX_LISTED_SITES:
            raise TooLargeError(
                f"All probabilities can be listed for at most {MAX_LISTED_SITES} sites, but there "
                f"are {n_sites:,}. Ask for those of chosen bitstrings, or draw samples."
            )
        require_memory(32 * 2**n_sites, f"Listing 2^{n_sites} probabilities", "Draw samples.")
        left = right = np.ones((1, 1))
        for core in self.cores[: n_sites // 2]:
            left = np.tensordot(left, core, 1).reshape(-1, core.shape[2])
        for core in reversed(self.cores[n_sites // 2 :]):
            right = np.tensordot(core, right, 1).reshape(len(core), -1)
        return np.abs(left @ right).ravel() ** 2

    def kl_divergence(self, samples: Any, sample_weight: Any = None) -> float:
        """KL(p ‖ P) = Σ_x p(x) log(p(x) / P(x)) in nats, for the samples' frequencies p."""
        rows, frequencies = distribution(as_bits(samples, len(self.cores)), sample_weight)
        return max(0.0, float(-frequencies @ self.log_probabilities(rows)) - entropy(frequencies))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """(n_samples, n_sites) independent bitstrings, by exact sequential sampling."""
        n_samples, rng = require_count("n_samples", n_samples), generator(random_state)
        require_memory(n_samples * len(self.cores), f"Drawing {n_samples:,} samples", "Draw fewer.")
        bits = np.empty((n_samples, len(self.cores)), dtype=np.uint8)
        for rows in _chunks(n_samples):
            vectors = np.ones((len(bits[rows]), 1))
            for site, core in enumerate(self.cores):
                branches, chances = _branches(vectors, core)
                bits[rows, site] = rng.random(len(vectors)) * chances.sum(axis=1) >= chances[:, 0]
                vectors, _ = _follow(branches, chances, bits[rows, site])
        return bits


def random_mps(
    n_sites: int = 12, bond_dimension: int = 4, random_state: Any = None
) -> MatrixProductState:
    """A state whose cores are independent, uniformly random real isometries.

    Its correlations decay along the chain, so the sites' own order is the true one.

    Examples:
        >>> from pl_qtsne.born import random_mps
        >>> [core.shape for core in random_mps(3, bond_dimension=2, random_state=0).cores]
        [(1, 2, 2), (2, 2, 2), (2, 2, 1)]
    """
    bonds, rng = bond_sizes(n_sites, bond_dimension), generator(random_state)
    require_memory(64 * int(bonds @ bonds), f"A state of {n_sites:,} sites", "Take fewer sites.")
    cores = []
    for left, right in pairwise(bonds):
        isometry, triangle = np.linalg.qr(rng.normal(size=(2 * right, left)))
        cores.append((isometry * np.sign(triangle.diagonal())).T.reshape(left, 2, right))
    return MatrixProductState(cores)


def bond_sizes(n_sites: int, bond_dimension: int) -> np.ndarray:
    """The (n_sites + 1,) bond dimensions, each at most 2^(sites on its shorter side)."""
    for name, value, limit in (
        ("n_sites", n_sites, MAX_SITES),
        ("bond_dimension", bond_dimension, MAX_BOND_DIMENSION),
    ):
        if require_count(name, value) > limit:
            raise TooLargeError(f"{name} must be at most {limit:,}, but it is {value:,}.")
    bonds = np.arange(n_sites + 1)
    beyond = np.minimum(bonds, bonds[::-1]).clip(max=MAX_BOND_DIMENSION.bit_length())
    return np.minimum(2**beyond, int(bond_dimension))


def _chunks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, n_rows, _ROWS_AT_ONCE))


def _branches(vectors: np.ndarray, core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's next vector for either bit, and that bit's probability given the bits so far."""
    branches = np.tensordot(vectors, core, 1)
    return branches, np.vecdot(branches, branches).real


def _follow(
    branches: np.ndarray, chances: np.ndarray, bits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The unit vector and the probability of each row's own bit."""
    rows = np.arange(len(bits))
    chance = chances[rows, bits]
    return branches[rows, bits] / np.sqrt(np.where(chance > 0, chance, 1))[:, None], chance


def _checked(cores: Sequence[Any]) -> list[np.ndarray]:
    try:
        arrays = [np.asarray(core, dtype=np.result_type(np.asarray(core), float)) for core in cores]
        finite = [np.isfinite(core).all() for core in arrays]
    except (TypeError, ValueError) as error:
        raise InputError(f"cores must be arrays of numbers, but they are not ({error}).") from error
    if not arrays:
        raise InputError("cores must hold an array for each site, but it is empty.")
    left = 1
    for site, core in enumerate(arrays):
        last = site == len(arrays) - 1
        fits = core.ndim == 3 and core.size and core.shape[:2] == (left, 2)
        if not fits or (last and core.shape[2] != 1):
            raise InputError(
                f"cores[{site}] must have the shape ({left}, 2, {1 if last else 'right bond'}), "
                f"but it has {core.shape}."
            )
        if not finite[site]:
            raise InputError(f"cores[{site}] must be finite, but it holds NaN or infinity.")
        left = core.shape[2]
    return arrays


def _right_canonical(cores: list[np.ndarray]) -> list[np.ndarray]:
    """The same state with Σ_b A_b A_b† = I on every site, and so with Z = 1."""
    canonical, rest = [], np.ones((1, 1))
    for core in reversed(cores):
        isometry, triangle = np.linalg.qr((core @ rest).reshape(len(core), -1).T)
        if not (size := np.abs(triangle).max()) > 0:
            raise InputError("cores must describe a state, but all their amplitudes are zero.")
        canonical.append(isometry.T.reshape(-1, 2, rest.shape[1]))
        rest = triangle.T / size
    canonical[-1] = canonical[-1] * rest  # the phase
    return canonical[::-1]
