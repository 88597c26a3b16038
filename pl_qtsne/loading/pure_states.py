"""One pure state, as a vector or as an MPS, with what the search for an order asks of it."""

from collections.abc import Generator
from typing import Self

import numpy as np

from pl_qtsne.errors import InputError
from pl_qtsne.mps.information import (
    REACH,
    information,
    mps_densities,
    mps_pair_information,
    vector_densities,
    vector_pair_information,
)
from pl_qtsne.mps.permutation import (
    ROUNDING,
    CentredMps,
    Truncation,
    permuted_mps,
    transposed,
    vector_as_mps,
    while_swapping,
)
from pl_qtsne.mps.tensors import Mps, bond_dimension
from pl_qtsne.states.base import States
from pl_qtsne.states.exact import amplitudes_of
from pl_qtsne.states.mps import MpsStates

# Yields the mutual information of a block with each site outside it, and is sent the one to add.
Growth = Generator[np.ndarray, int, None]

_TILTED = np.array([np.cos(0.5), np.sin(0.5)])  # an eigenstate of no Pauli operator
_SINGLE_PRECISION_BOND = 32
_FLATTENING = 0.25  # the power of the Schmidt values


class VectorState:
    """A (2**n,) unit vector."""

    def __init__(self, vector: np.ndarray) -> None:
        self.vector = vector if vector.imag.any() else np.ascontiguousarray(vector.real)
        self.n_sites = len(vector).bit_length() - 1
        self.work = 200 * self.n_sites**2 * len(vector)  # about the operations of a search

    def pair_information(self) -> np.ndarray:
        return vector_pair_information(self.vector)

    def measured(self) -> Self:
        """The other sites, after site 0 is projected on a tilted axis."""
        rest = _TILTED @ self.vector.reshape(2, -1)
        return type(self)(rest / (np.linalg.norm(rest) or 1))

    def ordered(self, order: np.ndarray, max_bond: int, tolerance: float) -> CentredMps:
        rule = Truncation(max_bond, max(tolerance / self.n_sites, ROUNDING))
        return vector_as_mps(transposed(self.vector[None], order)[0], rule)

    def growth(self) -> Growth:
        block, rule = self.vector[None], Truncation(8, 1e-10)
        while True:
            site = yield information(vector_densities(_flattened(block)))
            joined = block.reshape(len(block), 1 << site, 2, -1).swapaxes(1, 2)
            block = rule.split(joined.reshape(2 * len(block), -1))[1]


class MpsState:
    """Right-canonical tensors."""

    def __init__(self, tensors: Mps) -> None:
        self.tensors, self.n_sites, self.bond = tensors, len(tensors), bond_dimension(tensors)
        self.work = (
            50 * min(self.n_sites, REACH) * sum(max(len(tensor), 16) ** 3 for tensor in tensors)
        )

    def pair_information(self) -> np.ndarray:
        tensors = self.tensors
        if self.bond > _SINGLE_PRECISION_BOND:
            tensors = [
                t.astype(np.complex64 if np.iscomplexobj(t) else np.float32) for t in tensors
            ]
        return mps_pair_information(tensors)

    def measured(self) -> Self:
        """The other sites, after site 0 is projected on a tilted axis."""
        bond = _TILTED @ self.tensors[0][0]
        first = np.tensordot(bond / (np.linalg.norm(bond) or 1), self.tensors[1], 1)
        return type(self)([first[None], *self.tensors[2:]])

    def ordered(self, order: np.ndarray, max_bond: int, tolerance: float) -> CentredMps:
        return permuted_mps(self.tensors, order, max_bond, tolerance)

    def growth(self) -> Growth:
        chain, block = CentredMps(self.tensors), np.ones((1, 1))
        rule, of_block = while_swapping(self.tensors, 16, 1e-6), Truncation(4, 1e-10)
        while True:
            shared = information(mps_densities(_flattened(block), chain.tensors[:REACH]))
            site = yield shared
            chain.tensors[0] = np.tensordot(block, chain.tensors[0], 1)
            for left in reversed(range(site)):
                chain.cut(left, rule, swap=True, rightwards=False)
            first = chain.tensors.pop(0)
            block = of_block.split(first.reshape(-1, first.shape[2]))[1]


def _flattened(block: np.ndarray) -> np.ndarray:
    """The Schmidt vectors with more even weights. The weak ones lie near the cut, and mark it."""
    scaled = block * np.linalg.norm(block, axis=1, keepdims=True) ** (_FLATTENING - 1)
    return scaled / np.linalg.norm(scaled)


PureState = VectorState | MpsState


def are_pure(states: States) -> bool:
    """Whether the states are pure, and known otherwise than by their shots."""
    return states.n_shots is None and states.are_pure


def pure_states(states: States) -> tuple[list[PureState], np.ndarray]:
    """Each state of a set, and the site of each qubit in them."""
    if not are_pure(states):
        raise InputError(
            f"Only pure states that are known exactly have an MPS, but these are {states.kind}."
        )
    if (chains := states if isinstance(states, MpsStates) else states.as_mps()) is not None:
        return [MpsState(tensors) for tensors in chains.tensors], chains.sites
    vectors = amplitudes_of(states.preparations())
    return [VectorState(vector) for vector in vectors], np.arange(states.n_qubits)
