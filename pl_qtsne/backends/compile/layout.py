"""Which physical qubits a circuit's wires go on."""

import heapq
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import networkx as nx

from pl_qtsne.backends.compile.chip import Chip, loss
from pl_qtsne.errors import InputError, TooLargeError

# The default model's gates. They are fixed, so that all circuits of a run share one chain.
GATES_PER_COUPLER = 6
PULSES_PER_QUBIT = 36
_BEAM = 4000  # the search is then complete for up to 11 qubits on IBM's Heron chips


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
    """The most working qubits that working couplers join."""
    return sorted(max(nx.connected_components(chip.working), key=len, default=()))


def listed_qubits(qubits: Sequence[int], n_wires: int) -> list[int]:
    """The first `n_wires` of a user's qubits."""
    chosen = list(qubits[:n_wires])
    if len(chosen) < n_wires:
        raise InputError(f"layout must list {n_wires} qubits for this circuit, but it is {chosen}.")
    return chosen


def checked_layout(chip: Chip, qubits: Sequence[int], n_wires: int) -> list[int]:
    """The first `n_wires` of a user's qubits, if they can be used."""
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
    """A path with its best neighbours put in, each beside the qubit that it is coupled to."""
    region = largest_region(chip)
    chosen = list(path) if path[0] in region else region[:1]
    while len(chosen) < n_wires:
        _, inside, outside = min(
            (qubit_loss(chip, b) + coupler_loss(chip, a, b), a, b)
            for a, b in nx.edge_boundary(chip.working, chosen)
        )
        chosen.insert(chosen.index(inside) + 1, outside)
    return chosen
