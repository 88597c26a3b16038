"""The negative log-likelihood of eight matrix product states, and its gradient.

ψ(x) is the product of a vector for the left half of x and one for the right half. Rows that share
a prefix or a suffix share its vector, so short chains cost little more than one product a row.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pl_qtsne._kernels import simd
from pl_qtsne._kernels.simd import compiled, inlined, kernel, load, spread, store
from pl_qtsne._kernels.vector_math import log, sqrt
from pl_qtsne.born.algebra import add_conjugate, dot, get, overlap, put, scale
from pl_qtsne.born.norm import Norm

_MAX_NODES = 2**12  # in a block of rows, whose vectors then stay in the cache
_MIN_ROWS = 16  # in a block, since each block reads every core
_TINY = 1e-300


class _Trie(NamedTuple):
    """The distinct prefixes and suffixes of a block of rows, parents first. Node 0 is empty."""

    parents: np.ndarray
    letters: np.ndarray  # 2·site + bit
    node_weights: np.ndarray  # of the rows that pass through
    halves: np.ndarray  # the two nodes of each row
    row_weights: np.ndarray


class Likelihood:
    """NLL = log Z − Σ_x p(x) log |ψ(x)|², for distinct `rows` with the frequencies p.

    Its argument is the cores of eight states, as `pack` lays them out.
    """

    def __init__(self, rows: np.ndarray, frequencies: np.ndarray, bonds: np.ndarray) -> None:
        self._bonds = bonds
        self._starts = np.concatenate([[0], np.cumsum(2 * bonds[:-1] * bonds[1:])])
        self.norm = Norm(bonds, self._starts)
        self._tries = _blocks(rows, frequencies)
        n_nodes = max(len(trie.parents) for trie in self._tries)
        size = 2 * n_nodes * int(bonds.max())
        self._work = simd.empty((size,)), simd.empty((size,)), simd.empty((n_nodes,))

    def evaluate(self, cores: np.ndarray, value: np.ndarray, gradient: np.ndarray) -> None:
        self.norm.evaluate(cores, value, gradient)
        for trie in self._tries:
            _add_rows(cores, self._bonds, self._starts, *trie, *self._work, value, gradient)

    def pack(self, states: list[list[np.ndarray]]) -> np.ndarray:
        """The cores of eight states as one (parameters, 8) array of doubles."""
        flat = [np.concatenate([core.ravel() for core in cores], dtype=complex) for cores in states]
        return simd.to_tiles(np.array(flat).view(float), simd.WIDTH)[0]

    def unpack(self, packed: np.ndarray, element: int) -> list[np.ndarray]:
        """The (left, 2, right) cores of one of the packed states."""
        parts = np.split(packed[:, element].copy().view(complex), self._starts[1:-1])
        return [
            part.reshape(left, 2, right)
            for part, (left, right) in zip(parts, pairwise(self._bonds), strict=True)
        ]


def working_bytes(n_rows: int, bonds: np.ndarray) -> int:
    """An upper bound on the memory of a `Likelihood`."""
    n_sites, widest = len(bonds) - 1, int(bonds.max())
    n_nodes = max(_MAX_NODES, _MIN_ROWS * n_sites) + 1
    vectors = 4 * n_nodes * widest + 8 * (n_sites + 2) * widest**2
    return 8 * simd.WIDTH * vectors + 32 * n_rows * (n_sites + 1)


def _blocks(rows: np.ndarray, weights: np.ndarray) -> list[_Trie]:
    n_rows, n_sites = rows.shape
    few_nodes_exist = math.ceil(n_sites / 2) + 2 <= math.log2(_MAX_NODES)
    step = n_rows if few_nodes_exist else max(_MIN_ROWS, _MAX_NODES // n_sites)
    blocks = (slice(start, start + step) for start in range(0, n_rows, step))
    return [_Trie._make([*_grow_trie(rows[b], weights[b]), weights[b]]) for b in blocks]


@compiled
def _grow_trie(rows: Any, weights: Any) -> Any:
    n_rows, n_sites = rows.shape
    parents, letters = np.zeros(rows.size + 1, np.int32), np.zeros(rows.size + 1, np.int32)
    node_weights, children = np.zeros(rows.size + 1), np.zeros((rows.size + 1, 2), np.int32)
    halves, n_nodes = np.zeros((n_rows, 2), np.int32), 1
    for side, sites in enumerate((range(n_sites // 2), range(n_sites - 1, n_sites // 2 - 1, -1))):
        children[0] = 0
        for site in sites:
            for row in range(n_rows):
                parent, bit = halves[row, side], rows[row, site]
                if not children[parent, bit]:
                    children[parent, bit] = n_nodes
                    parents[n_nodes], letters[n_nodes] = parent, 2 * site + bit
                    n_nodes += 1
                halves[row, side] = children[parent, bit]
                node_weights[halves[row, side]] += weights[row]
    return parents[:n_nodes].copy(), letters[:n_nodes].copy(), node_weights[:n_nodes].copy(), halves


@inlined
def _transfer_matrix(bonds: Any, starts: Any, letter: int) -> tuple[int, int, int, int, int]:
    """The matrix from a parent to its child: its start, and the size and step of either index."""
    site = letter >> 1
    left, right = bonds[site], bonds[site + 1]
    start = starts[site] + (letter & 1) * right
    if site < (len(bonds) - 1) // 2:
        return start, left, 2 * right, right, 1
    return start, right, 1, left, 2 * right


@kernel
def _add_rows(
    cores: Any,
    bonds: Any,
    starts: Any,
    parents: Any,
    letters: Any,
    node_weights: Any,
    halves: Any,
    row_weights: Any,
    vectors: Any,
    adjoints: Any,
    scales: Any,
    value: Any,
    gradient: Any,
) -> None:
    """Add −Σ p(x) log |ψ(x)|² to `value`, and its gradient to `gradient`."""
    width, loss = len(vectors) // (2 * len(scales)), spread(0.0, cores)
    put(vectors, 0, 1.0, 0.0)
    put(adjoints, 0, 0.0, 0.0)
    for node in range(1, len(parents)):
        start, n_in, in_step, n_out, out_step = _transfer_matrix(bonds, starts, letters[node])
        parent, child = parents[node] * width, node * width
        for k in range(n_out):
            entry = dot(vectors, parent, 1, cores, start + k * out_step, in_step, n_in, False)
            put(vectors, child + k, entry[0], entry[1])
            put(adjoints, child + k, 0.0, 0.0)
        # Each vector is kept at unit length, since ψ itself underflows on a long chain.
        squared = overlap(vectors, child, vectors, child, n_out) + _TINY
        loss = loss - node_weights[node] * log(squared)
        store(scales, node, 1.0 / sqrt(squared))
        scale(vectors, child, n_out, load(scales, node))

    middle = bonds[(len(bonds) - 1) // 2]
    for row in range(len(halves)):
        left, right = halves[row, 0] * width, halves[row, 1] * width
        real, imaginary = dot(vectors, left, 1, vectors, right, 1, middle, False)
        squared = real * real + imaginary * imaginary + _TINY
        loss = loss - row_weights[row] * log(squared)
        pull = -2.0 * row_weights[row] / squared
        add_conjugate(adjoints, left, 1, (pull * real, pull * imaginary), vectors, right, middle)
        add_conjugate(adjoints, right, 1, (pull * real, pull * imaginary), vectors, left, middle)
    store(value, 0, load(value, 0) + loss)

    for node in range(len(parents) - 1, 0, -1):
        start, n_in, in_step, n_out, out_step = _transfer_matrix(bonds, starts, letters[node])
        parent, child = parents[node] * width, node * width
        scale(adjoints, child, n_out, load(scales, node))
        for k in range(n_out):
            adjoint = get(adjoints, child + k)
            add_conjugate(gradient, start + k * out_step, in_step, adjoint, vectors, parent, n_in)
        for k in range(n_in):
            entry = dot(cores, start + k * in_step, out_step, adjoints, child, 1, n_out, True)
            real, imaginary = get(adjoints, parent + k)
            put(adjoints, parent + k, real + entry[0], imaginary + entry[1])
