"""The matrix product states that a shallow circuit prepares, exact to rounding."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import pennylane as qp

from pl_qtsne.circuits.gates import Gate, fixed_matrix, generator_terms, wrapped
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.mps.tensors import Mps, Stack

_ROUNDING = 1e-14  # singular values below this are dropped
_MAX_GATE_WIRES = 4


def chain_sites(parts: list[Preparation]) -> np.ndarray:
    """A site for each wire: its own number, unless another order has fewer links across a cut."""
    own = np.arange(parts[0].n_wires)
    links = {pair for part in parts for g in part.gates for pair in pairwise(sorted(g.wires))}
    import networkx as nx  # slow to import

    graph = nx.Graph(sorted(links))
    graph.add_nodes_from(own.tolist())

    def widest_cut(sites: np.ndarray) -> int:
        starts, stops = np.sort(sites[np.array(list(links))]).T
        opened = np.bincount(starts, minlength=len(own)) - np.bincount(stops, minlength=len(own))
        return opened.cumsum().max()

    return min(own, np.argsort(list(nx.utils.cuthill_mckee_ordering(graph))), key=widest_cut)


def prepared_mps(part: Preparation, max_bond: int) -> list[Mps] | None:
    """The right-canonical state of each row, or None once a bond outgrows `max_bond`."""
    n_rows, angles = len(part.rows), wrapped(part.angles)
    stack, centre = [np.tile([[[1.0], [0.0]]], (n_rows, 1, 1, 1))] * part.n_wires, 0
    for gate in part.gates:
        if len(gate.wires) > _MAX_GATE_WIRES:
            return None
        first, last = min(gate.wires), max(gate.wires)
        for site, operator in _as_mpo(gate, angles).items():
            if site == first < last:
                _move_centre(stack, centre, first)
            stack[site] = _applied(operator, stack[site])
        if first < last:
            _move_centre(stack, first, last)
            for site in range(last, first, -1):
                _truncate_left_bond(stack, site)
                if stack[site].shape[1] > max_bond:
                    return None
            centre = first
    _move_centre(stack, centre, 0)
    stack[0] = stack[0] / np.linalg.vector_norm(stack[0], axis=(1, 2, 3), keepdims=True)
    return [list(tensors) for tensors in zip(*stack, strict=True)]


def _as_mpo(gate: Gate, angles: np.ndarray) -> dict[int, np.ndarray]:
    """A (rows or 1, left, out, in, right) tensor for each site that the gate spans."""
    if gate.param_index is None:
        matrices = fixed_matrix(gate.kind)[None]
    else:
        rates, vectors = _generator_spectrum(gate.kind)
        phases = np.exp(-1j * np.outer(angles[:, gate.param_index], rates))
        matrices = (vectors * phases[:, None]) @ vectors.conj().T
    n_rows, n_wires = len(matrices), len(gate.wires)
    axes = [1 + k + side for k in np.argsort(gate.wires) for side in (0, n_wires)]
    rest = matrices.reshape(n_rows, *(2,) * 2 * n_wires).transpose(0, *axes)
    operators, bond = {}, 1
    for site in range(min(gate.wires), max(gate.wires)):
        if site in gate.wires:
            isometry, rest = _split(rest.reshape(n_rows, 4 * bond, -1))
            operators[site] = isometry.reshape(n_rows, bond, 2, 2, -1)
            bond = isometry.shape[2]
        else:
            operators[site] = np.einsum("ab,st->astb", np.eye(bond), np.eye(2))[None]
    return operators | {max(gate.wires): rest.reshape(n_rows, bond, 2, 2, 1)}


@lru_cache(maxsize=64)
def _generator_spectrum(kind: Gate) -> tuple[np.ndarray, np.ndarray]:
    terms = {qp.pauli.PauliWord(word): rate for word, rate in generator_terms(kind)}
    return np.linalg.eigh(qp.pauli.PauliSentence(terms).to_mat(wire_order=kind.wires))


def _applied(operator: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    product = np.einsum("...astb,...ltr->...alsbr", operator, tensor)
    return product.reshape(len(tensor), operator.shape[1] * tensor.shape[1], 2, -1)


def _split(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Isometries U and the rest U†M, with the lowest rank that serves all matrices M."""
    left, values, right = np.linalg.svd(matrices, full_matrices=False)
    rank = np.count_nonzero(values.max(axis=0) > _ROUNDING)
    return left[..., :rank], values[:, :rank, None] * right[:, :rank]


def _move_centre(stack: Stack, start: int, stop: int) -> None:
    """Move the orthogonality centre, where singular values are the state's Schmidt values."""
    for site in range(start, stop):
        n_rows, left, _, right = stack[site].shape
        isometry, rest = np.linalg.qr(stack[site].reshape(n_rows, 2 * left, right))
        stack[site] = isometry.reshape(n_rows, left, 2, -1)
        following = rest @ stack[site + 1].reshape(n_rows, right, -1)
        stack[site + 1] = following.reshape(n_rows, rest.shape[1], 2, -1)
    for site in range(start, stop, -1):
        _truncate_left_bond(stack, site)


def _truncate_left_bond(stack: Stack, site: int) -> None:
    """Move the centre one site to the left, without the Schmidt values that are rounding error."""
    n_rows, left, _, right = stack[site].shape
    isometry, rest = _split(stack[site].reshape(n_rows, left, 2 * right).mT)
    stack[site] = isometry.mT.reshape(n_rows, -1, 2, right)
    before = stack[site - 1].reshape(n_rows, -1, left) @ rest.mT
    stack[site - 1] = before.reshape(n_rows, -1, 2, rest.shape[1])
