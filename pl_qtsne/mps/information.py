"""Quantum mutual information in a pure state: of two sites, or of the first sites and another."""

import numpy as np
from scipy.special import entr

from pl_qtsne.mps.tensors import Mps

REACH = 128  # sites of an MPS; no bond could hold a chain whose neighbours lay further apart


def information(densities: np.ndarray) -> np.ndarray:
    """S(A) + S(B) − S(AB) in nats, for (count, a, 2, a, 2) density matrices of A and a qubit B."""
    count, size = densities.shape[:2]
    joint = densities.reshape(count, 2 * size, 2 * size)
    parts = densities.trace(axis1=2, axis2=4), densities.trace(axis1=1, axis2=3)
    return (entropy(parts[0]) + entropy(parts[1]) - entropy(joint)).clip(0)


def entropy(densities: np.ndarray) -> np.ndarray:
    """The von Neumann entropy of each of (count, d, d) density matrices, in nats."""
    return entr(np.linalg.eigvalsh(densities).clip(0)).sum(axis=1)


def vector_densities(block: np.ndarray) -> np.ndarray:
    """The (n, a, 2, a, 2) states of the first axis with each qubit, of (a, 2**n) amplitudes."""
    size, n_qubits = len(block), block.shape[1].bit_length() - 1
    densities = np.empty((n_qubits, 2 * size, 2 * size), block.dtype)
    for qubit in range(n_qubits):
        matrix = block.reshape(size, 1 << qubit, 2, -1).swapaxes(1, 2).reshape(2 * size, -1)
        densities[qubit] = matrix @ matrix.conj().T
    return densities.reshape(n_qubits, size, 2, size, 2)


def vector_pair_information(vector: np.ndarray) -> np.ndarray:
    """The (n, n) mutual information between the qubits of a state vector."""
    n_qubits = len(vector).bit_length() - 1
    densities = [
        vector_densities(vector.reshape(1 << qubit, 2, -1).swapaxes(0, 1).reshape(2, -1))[qubit:]
        for qubit in range(n_qubits - 1)
    ]
    upper = np.zeros((n_qubits, n_qubits))
    upper[np.triu_indices(n_qubits, 1)] = information(np.concatenate(densities))
    return upper + upper.T


def mps_densities(block: np.ndarray, tensors: Mps) -> np.ndarray:
    """The (n, a, 2, a, 2) states of the first axis of an (a, bond) centre with each later site."""
    size = len(block)
    first, second = np.triu_indices(size)
    environments = block[first, :, None] * block[second, None].conj()
    densities = np.empty((len(tensors), size, size, 2, 2), np.result_type(block, *tensors))
    for density, tensor in zip(densities, tensors, strict=True):
        environments, local = _transfer(environments, tensor)
        density[second, first], density[first, second] = local.conj().mT, local
    return densities.swapaxes(2, 3)


def mps_pair_information(tensors: Mps) -> np.ndarray:
    """The (n, n) mutual information between the sites of a right-canonical MPS, up to `REACH`."""
    n_sites, densities = len(tensors), []
    # The plain environment, and then those with |0⟩⟨0| and |0⟩⟨1| on each earlier site.
    environments = np.ones((1, 1, 1), tensors[0].dtype)
    for tensor in tensors:
        up = tensor[:, 0].T @ environments[0]
        opened = np.stack([up @ tensor[:, 0].conj(), up @ tensor[:, 1].conj()])
        environments, local = _transfer(environments, tensor)
        environments = np.concatenate([environments[:1], environments[1:][2 - 2 * REACH :], opened])
        both_up, flip = local[1::2], local[2::2]
        densities.append(np.stack([both_up, flip, flip.conj().mT, local[0] - both_up], axis=1))
    pairs = np.concatenate(densities).reshape(-1, 2, 2, 2, 2).swapaxes(2, 3)
    lower = np.zeros((n_sites, n_sites))
    lower[np.tri(n_sites, k=-1) > np.tri(n_sites, k=-1 - REACH)] = information(pairs)
    return lower + lower.T


def _transfer(environments: np.ndarray, tensor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(count, ket, bra) left environments after one more site, and that site's (count, 2, 2)."""
    count, (left, _, right) = len(environments), tensor.shape
    half = environments.reshape(-1, left) @ tensor.reshape(left, -1).conj()
    half = half.reshape(count, left, 2, right)
    local = np.stack([half[:, :, s].reshape(count, -1) @ _by_value(tensor) for s in (0, 1)], -1)
    return tensor.reshape(-1, right).T @ half.reshape(count, -1, right), local


def _by_value(tensor: np.ndarray) -> np.ndarray:
    return tensor.swapaxes(1, 2).reshape(-1, 2)
