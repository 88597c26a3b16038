"""Layouts: the best chain of qubits for a circuit, and the placement of its copies on a chip."""

import heapq
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import lil_array

from pl_qtsne.backends.compile.chip import Chip, loss
from pl_qtsne.errors import InputError, TooLargeError

# The default model's gates. They are fixed, so that all circuits of a run share one chain.
GATES_PER_COUPLER = 6
PULSES_PER_QUBIT = 36
_BEAM = 4000  # the search is then complete for up to 11 qubits on IBM's Heron chips
_WIRES_IN_CONE = 4  # about how many wires' errors reach one readout of a shallow model
_LEAST_SIGNAL = 0.6  # of a chain, as a share of the first one's
_CANDIDATES = 1000
_SEARCH = {"mip_rel_gap": 0.08, "node_limit": 1}  # no limit by the clock, so that it repeats


class Chain(NamedTuple):
    """A path of qubits, with its Σ −ln(1 − error) over a model's gates."""

    loss: float
    qubits: tuple[int, ...]


def qubit_loss(chip: Chip, qubit: int) -> float:
    errors = chip.graph.nodes[qubit]
    return loss(errors["readout"]) + PULSES_PER_QUBIT * loss(errors["pulse"])


def coupler_loss(chip: Chip, first: int, second: int) -> float:
    return GATES_PER_COUPLER * loss(chip.graph.edges[first, second]["error"])


def chain_loss(chip: Chip, qubits: Sequence[int]) -> float:
    joined = (pair for pair in pairwise(qubits) if chip.working.has_edge(*pair))
    return sum(qubit_loss(chip, q) for q in qubits) + sum(coupler_loss(chip, *p) for p in joined)


def best_chain(chip: Chip, n_wires: int) -> list[int]:
    """The path of working qubits with the least Σ −ln(1 − error) over a model's gates.

    A chip with no path that long gives joined qubits instead, on which the ansatz needs SWAPs.
    """
    room = len(largest_region(chip))
    if n_wires > room:
        raise TooLargeError(
            f"The circuit has {n_wires} qubits, but {chip.name} has only {room} that work and are "
            "joined. Use fewer qubits, or a larger backend."
        )
    path = chains_in(chip, chip.working, n_wires)[0].qubits
    return list(path) if len(path) == n_wires else _grown(chip, path, n_wires)


def chains_in(chip: Chip, graph: nx.Graph, n_wires: int) -> list[Chain]:
    """The best paths of `n_wires` in a part of the chip, best first, or else the longest found."""
    own = {qubit: qubit_loss(chip, qubit) for qubit in graph}
    steps = {a: [(b, own[b] + coupler_loss(chip, a, b)) for b in graph[a]] for a in graph}
    beam: list[tuple[float, tuple[int, ...], int]] = [(own[q], (q,), 1 << q) for q in graph]
    for _ in range(n_wires - 1):
        longer = [
            (total + step, (*path, qubit), used | 1 << qubit)
            for total, path, used in beam
            for qubit, step in steps[path[-1]]
            if not used >> qubit & 1
        ]
        if not longer:
            break
        beam = heapq.nsmallest(_BEAM, longer)
    once: dict[tuple[int, ...], float] = {}  # each path was found from both of its ends
    for total, path, _ in sorted(beam):
        once.setdefault(min(path, path[::-1]), total)
    return [Chain(total, path) for path, total in once.items()]


def largest_region(chip: Chip) -> list[int]:
    """The qubits of the largest connected component of the working couplers."""
    return sorted(max(nx.connected_components(chip.working), key=len, default=()))


def listed_qubits(qubits: Sequence[int], n_wires: int) -> list[int]:
    """The first `n_wires` of a user's qubits."""
    chosen = list(qubits[:n_wires])
    if len(chosen) < n_wires:
        raise InputError(f"layout must list {n_wires} qubits for this circuit, but it is {chosen}.")
    return chosen


def checked_layout(chip: Chip, qubits: Sequence[int], n_wires: int) -> list[int]:
    """The first `n_wires` of a user's qubits. They must work and be connected."""
    chosen = listed_qubits(qubits, n_wires)
    if dead := [qubit for qubit in chosen if qubit not in chip.working]:
        raise InputError(
            f"layout must list working qubits, but {chip.name} lacks {dead}, or their error is "
            f"above dead_error = {chip.dead_error:g}. Use layout = 'best'."
        )
    if not set(chosen) <= set(chip.region_around(chosen)):
        raise InputError(f"No working couplers join the qubits {chosen} of {chip.name}.")
    return chosen


def _grown(chip: Chip, path: Sequence[int], n_wires: int) -> list[int]:
    """The path, extended to `n_wires` by the neighbours with the least error."""
    region = largest_region(chip)
    chosen = list(path) if path[0] in region else region[:1]
    while len(chosen) < n_wires:
        _, inside, outside = min(
            (qubit_loss(chip, b) + coupler_loss(chip, a, b), a, b)
            for a, b in nx.edge_boundary(chip.working, chosen)
        )
        chosen.insert(chosen.index(inside) + 1, outside)
    return chosen


@lru_cache(maxsize=32)
def place_copies(chip: Chip, first: tuple[int, ...], most: int) -> tuple[tuple[int, ...], ...]:
    """Up to `most` chains of equal length with no coupler between any two, `first` first.

    Shot noise falls with Σ signal² over the chains, so an integer programme maximises that.
    """
    n_wires, free = len(first), chip.working.copy()
    share = min(1, _WIRES_IN_CONE / n_wires)
    worst = chain_loss(chip, first) - math.log(_LEAST_SIGNAL) / share
    found: list[Chain] = []
    latest = [first]
    # Long chains are too many to list at once, so what is left of the chip is searched again.
    while latest and most > 1:
        free.remove_nodes_from(q for qubits in latest for q in _with_neighbours(chip, qubits))
        chains = [c for c in chains_in(chip, free, n_wires) if len(c.qubits) == n_wires]
        chains = [chain for chain in chains if chain.loss <= worst][:_CANDIDATES]
        chosen = _apart(chip.graph, chains, share) if chains else []
        found, latest = found + chosen, [chain.qubits for chain in chosen]
    return (first, *(chain.qubits for chain in sorted(found)))[:most]


def _with_neighbours(chip: Chip, qubits: tuple[int, ...]) -> set[int]:
    return {*qubits, *nx.node_boundary(chip.graph, qubits)}


def _apart(graph: nx.Graph, chains: list[Chain], share: float) -> list[Chain]:
    """The subset of chains with the largest Σ signal² in which no two touch the same coupler."""
    number = {frozenset(coupler): k for k, coupler in enumerate(graph.edges)}
    touches = lil_array((len(chains), len(number)))
    for k, chain in enumerate(chains):
        touches[k, [number[frozenset(coupler)] for coupler in graph.edges(chain.qubits)]] = 1
    worth = np.exp(-2 * share * np.array([chain.loss - chains[0].loss for chain in chains]))
    once = LinearConstraint(touches.T.tocsr(), ub=1)
    best = milp(-worth, constraints=once, integrality=1, bounds=Bounds(0, 1), options=dict(_SEARCH))
    return chains[:1] if best.x is None else [chains[k] for k in np.flatnonzero(best.x > 0.5)]
