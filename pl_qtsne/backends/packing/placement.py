"""Many chains on one chip, with an idle qubit between any two."""

import math
from functools import lru_cache

import networkx as nx
import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import lil_array

from pl_qtsne.backends.compile.chip import Chip
from pl_qtsne.backends.compile.layout import Chain, chain_loss, chains_in

_WIRES_IN_CONE = 4  # about how many wires' errors reach one readout of a shallow model
_LEAST_SIGNAL = 0.6  # of a chain, as a share of the first one's
_CANDIDATES = 1000
_SEARCH = {"mip_rel_gap": 0.08, "node_limit": 1}  # no limit by the clock, so that it repeats


@lru_cache(maxsize=32)
def place_copies(chip: Chip, first: tuple[int, ...], most: int) -> tuple[tuple[int, ...], ...]:
    """`first`, and the other chains of its length that give most signal for a shot, best first.

    Shot noise falls with Σ signal² over the chains, so that is what an integer programme maximises.
    No coupler joins two chains, which keeps down crosstalk.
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
    """The best of the chains of which at most one touches each coupler."""
    number = {frozenset(coupler): k for k, coupler in enumerate(graph.edges)}
    touches = lil_array((len(chains), len(number)))
    for k, chain in enumerate(chains):
        touches[k, [number[frozenset(coupler)] for coupler in graph.edges(chain.qubits)]] = 1
    worth = np.exp(-2 * share * np.array([chain.loss - chains[0].loss for chain in chains]))
    once = LinearConstraint(touches.T.tocsr(), ub=1)
    best = milp(-worth, constraints=once, integrality=1, bounds=Bounds(0, 1), options=dict(_SEARCH))
    return chains[:1] if best.x is None else [chains[k] for k in np.flatnonzero(best.x > 0.5)]
