"""Staircases of two-qubit blocks on a chain, and the order in which their network is contracted.

A circuit starts with a one-qubit gate on each site. Each layer then has a block on each bond, from
the centre of the chain outwards. A block is 0, 1 or 2 times a CZ followed by a one-qubit gate on
both of its sites. The nodes of the network are the first gates, and then the blocks in time order.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

Leg = tuple[int, int]  # a site, and how many nodes have acted on it
LEFT_END = -1  # as a centre: before the first bond


class Contraction(NamedTuple):
    """The steps that contract ⟨target|circuit⟩ through a tensor of shape (rows, target's bond).

    A step adds, for each of its terms, an entry of a node times a row of the tensor to a row of
    the next tensor. For a site of the target, the entry is the matrix of one physical index.
    """

    steps: np.ndarray  # (steps, 4): the node or ~site, the range of its terms, the rows after it
    terms: np.ndarray  # (terms, 3): the row before, the row after, the entry
    nodes: np.ndarray  # (nodes, 2): the position of its first one-qubit gate, and its CZ count


class Layout:
    """The (layers, bonds) table of each block's CZ count. Empty layers are dropped.

    Args:
        centre: The bond at which each layer starts, by default the middle one. `LEFT_END` doubles
            the depth, but L layers then cut L wires everywhere, and not 2L in the middle.
    """

    def __init__(self, counts: np.ndarray, centre: int | None = None) -> None:
        self.counts = counts[counts.any(axis=1)]
        self.n_sites, self.n_two_qubit_gates = counts.shape[1] + 1, int(counts.sum())
        self.centre = centre_bond(self.n_sites) if centre is None else centre
        outwards = np.argsort(np.abs(np.arange(self.n_sites - 1) - self.centre), kind="stable")
        self.layers, places = np.nonzero(self.counts[:, outwards])
        self.bonds = outwards[places]
        self.sizes = self.counts[self.layers, self.bonds]
        self.firsts = self.n_sites + 2 * (np.cumsum(self.sizes) - self.sizes)

    @cached_property
    def sites(self) -> np.ndarray:
        """The site of each one-qubit gate."""
        bonds = np.repeat(self.bonds, self.sizes)
        return np.append(np.arange(self.n_sites), np.column_stack([bonds, bonds + 1]))

    def with_sizes(self, sizes: np.ndarray) -> "Layout":
        """The layout in which the blocks have these CZ counts."""
        counts = np.zeros_like(self.counts)
        counts[self.layers, self.bonds] = sizes
        return Layout(counts, self.centre)

    @cached_property
    def contraction(self) -> Contraction:
        """The cheaper of two orders: along the chain, or gate after gate as on a state vector."""
        legs = self._legs()
        orders = [self._along_the_chain(), list(legs)]
        order = min(orders, key=lambda order: _n_rows(order, legs))
        opened: list[Leg] = []
        steps, tables, ranges, n_terms = [], [], dict[tuple, tuple[int, int]](), 0
        for node in order:
            places = tuple(opened.index(leg) if leg in opened else -1 for leg in legs[node])
            if (pattern := (len(opened), places)) not in ranges:
                tables.append(_terms(*pattern))
                ranges[pattern] = n_terms, (n_terms := n_terms + len(tables[-1]))
            new = [leg for leg in legs[node] if leg not in opened]
            opened = [leg for leg in opened if leg not in legs[node]] + new
            steps.append((node, *ranges[pattern], 1 << len(opened)))
        nodes = [(k, 0) for k in range(self.n_sites)] + [*zip(self.firsts, self.sizes, strict=True)]
        return Contraction(np.array(steps), np.concatenate(tables), np.array(nodes))

    def _legs(self) -> dict[int, list[Leg]]:
        """The legs of each node, outputs first, and of each ~site. The keys are in time order."""
        legs, ages = {site: [(site, 1)] for site in range(self.n_sites)}, [1] * self.n_sites
        for node, bond in enumerate(self.bonds.tolist(), self.n_sites):
            inputs = [(site, ages[site]) for site in (bond, bond + 1)]
            legs[node] = [(site, age + 1) for site, age in inputs] + inputs
            ages[bond : bond + 2] = [age + 1 for _, age in inputs]
        return legs | {~site: [(site, age)] for site, age in enumerate(ages)}

    def _along_the_chain(self) -> list[int]:
        """By diagonals, which cut one wire for each layer, except where the staircases meet."""
        depth, keys = len(self.counts), dict[int, tuple[float, ...]]()
        blocks = zip(self.layers.tolist(), self.bonds.tolist(), strict=True)
        for node, (layer, bond) in enumerate(blocks, self.n_sites):
            side, diagonal = (1 if bond > self.centre else -1), abs(bond - self.centre) + layer
            meets = diagonal < depth and self.centre != LEFT_END
            keys[node] = (0, bond, layer) if meets else (side * diagonal, side * layer, 0)
            # A first gate is absorbed on the side of its block that keeps the tensor small.
            for site in (bond, bond + 1):
                keys.setdefault(site, (*keys[node], 0))
        for site in range(self.n_sites):
            beyond = site - self.centre
            keys[~site] = (beyond + depth - 1, np.inf) if beyond > 0 else (beyond - depth, -np.inf)
            keys.setdefault(site, (*keys[~site], 0))
        return sorted(keys, key=keys.__getitem__)


def centre_bond(n_sites: int) -> int:
    """The bond at which each layer starts. Bond b joins the sites b and b + 1."""
    return (n_sites - 2) // 2


def _n_rows(order: list[int], legs: dict[int, list[Leg]]) -> int:
    opened, total = set[Leg](), 0
    for node in order:
        opened.symmetric_difference_update(legs[node])
        total += 1 << len(opened)
    return total


@lru_cache(maxsize=256)
def _terms(n_open: int, places: tuple[int, ...]) -> np.ndarray:
    """The terms of a node whose legs are at these places among the open legs, or new at −1."""
    n_new = places.count(-1)
    index, new = np.arange(1 << n_open + n_new), iter(range(n_open, n_open + n_new))

    def number(bits: list[int]) -> np.ndarray:
        value = np.zeros_like(index)
        for bit in bits:
            value = 2 * value + (index >> n_open + n_new - 1 - bit & 1)
        return value

    after = number([bit for bit in range(n_open + n_new) if bit not in places])
    entry = number([next(new) if place < 0 else place for place in places])
    return np.column_stack([index >> n_new, after, entry]).astype(np.int32)
