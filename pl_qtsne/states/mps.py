"""States given as matrix product states."""

import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import InputError, TooLargeError, require_memory
from pl_qtsne.mps.conversion import is_library_mps, tensors_of
from pl_qtsne.mps.evolution import prepared_mps
from pl_qtsne.mps.expectations import pauli_expectations
from pl_qtsne.mps.overlaps import log_fidelities
from pl_qtsne.mps.permutation import cut_entropies, permuted_mps
from pl_qtsne.mps.tensors import Mps, amplitudes, bond_dimension, right_canonical
from pl_qtsne.progress import showing, tracked
from pl_qtsne.states.base import Estimates, States, refuse_first
from pl_qtsne.states.tiles import TiledMatrix

MAX_SITES = 1000
MAX_DENSE_SITES = 16  # up to here a state vector is small enough to stand in for the chain
_MAX_CIRCUIT_BOND, _ROWS_AT_ONCE = 128, 64
_LEAST_BOND, _EXACT, _MOST_LOSS_PER_SITE = 32, 1e-12, 2e-3  # when sites are moved
_NOTABLE_LOSS = 0.01
_BONDS_PER_SIDE = 192  # states × bond dimension along a tile, whose environments stay in the cache


class MpsStates(States):
    """Pure states, stored as normalised, right-canonical `tensors[state][site]`.

    `sites[k]` is the site of qubit k. It differs from k in the MPS of wide circuits, and after
    `along`.
    """

    kind, default_metric = "matrix product states", "log_fidelity"

    def __init__(self, tensors: list[Mps], sites: np.ndarray | None = None) -> None:
        self.tensors, self.n_qubits = tensors, len(tensors[0])
        self.sites = np.arange(self.n_qubits) if sites is None else sites
        self._along: dict[bytes, MpsStates | None] = {}

    @classmethod
    def checked(cls, items: Any) -> Self:
        given = _listed(items)
        chains = []
        for state, item in enumerate(tracked(given, "Reading the states", len(given))):
            try:
                tensors = tensors_of(item)
                if len(tensors) > MAX_SITES:
                    raise TooLargeError(
                        f"has {len(tensors):,} sites, and the limit is {MAX_SITES:,}"
                    )
                chains.append(right_canonical(tensors))
            except InputError as error:
                raise type(error)(f"State {state} {error}.") from None
        refuse_first(
            np.array([len(chain) != len(chains[0]) for chain in chains]),
            lambda k: (
                f"has {len(chains[k])} sites, unlike state 0 with {len(chains[0])}: all states "
                "must have the same number of qubits"
            ),
        )
        return cls(chains)

    def preparations(self) -> list[Preparation]:
        if self.n_qubits > MAX_DENSE_SITES:
            raise TooLargeError(
                f"Matrix product states of {self.n_qubits} sites cannot be prepared exactly: "
                f"the limit is {MAX_DENSE_SITES} sites. Use device='qtsne.qubit' or a noisy "
                "device, which loads them by itself, or pass the circuits from compile_states."
            )
        require_memory(32 * len(self) << self.n_qubits, "Preparing the states", "Take fewer.")
        return [Preparation.of_amplitudes(np.array(list(map(amplitudes, self.tensors)), complex))]

    def as_mps(self) -> Self | None:
        return self if self.n_qubits > MAX_DENSE_SITES else None

    def along(self, order: np.ndarray) -> "MpsStates":
        """The same states with qubit `order[k]` on site k, or these if that needs larger bonds.

        A few neighbours in `order` then have a reduced state that is cheap to contract. States that
        were truncated in a worse order carry that error as faint entanglement, which is dropped.
        """
        own = np.arange(self.n_qubits)
        if np.array_equal(order, own) or not np.array_equal(self.sites, own):
            return self
        if order.tobytes() not in self._along:
            self._along = {order.tobytes(): self._moved(order)}
        return self._along[order.tobytes()] or self

    def _moved(self, order: np.ndarray) -> "MpsStates | None":
        chains, bond = [], max(self.bond_dimension, _LEAST_BOND)
        for tensors in self.tensors:
            chain = permuted_mps(tensors, order, bond, _EXACT)
            if (lost := 1 - chain.kept) > 100 * _EXACT:
                gain = cut_entropies(tensors).sum() - cut_entropies(chain.tensors).sum()
                if gain <= 0 or lost > _MOST_LOSS_PER_SITE * self.n_qubits:
                    return None
            chains.append(chain)
        if (lost := 1 - min(chain.kept for chain in chains)) > _NOTABLE_LOSS:
            warnings.warn(
                f"Along the wires, the states are truncated to bond dimension {bond} and lose up "
                f"to {lost:.0%} of their weight, as happens if they were computed in a poor order "
                "with too small a bond. Compute them again in the model's wire_order_.",
                stacklevel=2,
            )
        return MpsStates([chain.tensors for chain in chains], np.argsort(order))

    @property
    def bond_dimension(self) -> int:
        """The largest bond of any state."""
        return max(map(bond_dimension, self.tensors))

    def identity(self) -> list[Any]:
        return [self.n_qubits, self.tensors]

    def expectations(self, words: Sequence[Word]) -> Estimates:
        require_memory(32 * len(self) * len(words), "Measuring the states", "Take fewer of them.")
        sites = self.sites.tolist()
        moved = [tuple(sorted((sites[qubit], pauli) for qubit, pauli in word)) for word in words]
        means = pauli_expectations(self.tensors, moved)
        return Estimates(means, np.broadcast_to(np.inf, means.shape))

    def overlaps(self) -> TiledMatrix:
        return self._powers_of_fidelities(1)

    def fidelities_per_site(self) -> TiledMatrix:
        """The (N, N) matrix F^(1/n) for n sites, which stays in range where F underflows."""
        return self._powers_of_fidelities(1 / self.n_qubits)

    def _powers_of_fidelities(self, power: float) -> TiledMatrix:
        table = np.fromiter(self.tensors, dtype=object)
        side = max(_BONDS_PER_SIDE // self.bond_dimension, 1)
        return TiledMatrix(partial(_fidelities, power), [table], side, diagonal=1)

    def _take(self, rows: np.ndarray) -> States:
        return MpsStates([self.tensors[row] for row in rows], self.sites)

    def __len__(self) -> int:
        return len(self.tensors)


@showing("Contracting the circuits")
def circuits_as_mps(parts: list[Preparation]) -> MpsStates | None:
    """The circuits' states with wire k on site k, or None if state vectors would be cheaper."""
    n_sites = parts[0].n_wires
    max_bond = min(int((2 ** min(n_sites, 64) / n_sites) ** (1 / 3)), _MAX_CIRCUIT_BOND)
    chains: dict[int, Mps] = {}
    for part in parts:
        # One row goes first, since it shows at little cost that a circuit is too deep.
        for rows in np.split(np.arange(len(part.rows)), range(1, len(part.rows), _ROWS_AT_ONCE)):
            if (found := prepared_mps(part.take(rows), max_bond)) is None:
                return None
            chains.update(zip(part.rows[rows].tolist(), found, strict=True))
    return MpsStates([chains[row] for row in range(len(chains))])


def _fidelities(power: float, bras: Any, kets: Any) -> np.ndarray:
    return np.exp(power * log_fidelities(bras, kets))


def _listed(items: Any) -> list[Any]:
    """The states in a collection, or the one state that was passed without a list around it."""
    if is_library_mps(items):
        return [items]
    if not isinstance(items, Iterable) or isinstance(items, str | dict):
        raise InputError(f"from_mps takes a list of MPS, but got {type(items).__name__}.")
    if not (given := list(items)):
        raise InputError("from_mps needs at least one state, but the list is empty.")
    are_sites = getattr(given[0], "ndim", 0) in (2, 3) and getattr(given[-1], "ndim", 0) in (2, 3)
    return [given] if are_sites else given
