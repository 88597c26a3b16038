"""The order of a sweep: gates fused into two-qubit blocks, so ordered that few qubits are alive.

A qubit is alive from its first block to its last, after which it is measured and dropped.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import networkx as nx

from pl_qtsne.backends.compile.translation import backward_cone


class Block(NamedTuple):
    """Consecutive gates on two qubits. A qubit that no gate joins has the partner `~qubit`."""

    qubits: tuple[int, ...]
    gates: list[int]  # their positions in the circuit


class Stage(NamedTuple):
    """A block, the qubits that are alive during it, oldest first, and those that it finishes."""

    block: Block
    alive: list[int]
    finished: list[int]


def schedule(gates: Sequence[tuple[int, ...]], read: Sequence[int]) -> list[Stage]:
    """The cheapest of three sweeps over the gates, given by their qubits, that can affect `read`.

    They go along the chain in each direction, or always to the qubit that needs fewest new ones.
    """
    blocks = _fused(backward_cone(list(enumerate(gates)), read)[1], read)
    graph = nx.Graph(block.qubits for block in blocks)
    along = list(nx.utils.cuthill_mckee_ordering(graph))
    # Sets of qubits and of blocks are bit masks.
    cone_of, past_of = {q: 1 << k for k, q in enumerate(along)}, dict.fromkeys(along, 0)
    cones = []
    for k, ((a, b), _) in enumerate(blocks):
        cone_of[a] = cone_of[b] = cone_of[a] | cone_of[b]
        past_of[a] = past_of[b] = past_of[a] | past_of[b] | 1 << k
        cones.append(cone_of[a])

    def in_order(qubits: Sequence[int]) -> Iterator[Block]:
        started = done = 0
        for qubit in qubits:
            due = [((cones[k] & ~started).bit_count(), k) for k in _ones(past_of[qubit] & ~done)]
            yield from (blocks[k] for _, k in sorted(due))
            started, done = started | cone_of[qubit], done | past_of[qubit]

    orders = along, along[::-1], _greedy(cone_of)
    return min((_stages(list(in_order(order))) for order in orders), key=amplitudes_touched)


def amplitudes_touched(stages: Sequence[Stage]) -> int:
    """The size of the state, summed over the blocks."""
    return sum(1 << len(stage.alive) for stage in stages)


def _fused(gates: Sequence[tuple[int, tuple[int, ...]]], read: Sequence[int]) -> list[Block]:
    """A one-qubit gate joins its qubit's latest block, or else its first."""
    blocks: list[Block] = []
    latest: dict[int, Block] = {}
    early: dict[int, list[int]] = {qubit: [] for qubit in read}
    for position, qubits in gates:
        first, last = qubits[0], qubits[-1]
        if first in latest and latest[first] is latest.get(last):
            latest[first].gates.append(position)
        elif first == last:
            early.setdefault(first, []).append(position)
        else:
            blocks.append(Block(qubits, [*early.pop(first, ()), *early.pop(last, ()), position]))
            latest[first] = latest[last] = blocks[-1]
    return blocks + [Block((qubit, ~qubit), own) for qubit, own in early.items()]


def _greedy(cone_of: dict[int, int]) -> list[int]:
    order, left, started = [], dict(cone_of), 0
    while left:
        new = {qubit: (cone & ~started).bit_count() for qubit, cone in left.items()}
        order.append(min(new, key=new.__getitem__))
        started |= left.pop(order[-1])
    return order


def _stages(blocks: Sequence[Block]) -> list[Stage]:
    last = {qubit: k for k, block in enumerate(blocks) for qubit in block.qubits}
    stages: list[Stage] = []
    alive: list[int] = []
    for k, block in enumerate(blocks):
        alive += [qubit for qubit in block.qubits if qubit not in alive]
        stages.append(Stage(block, alive, [qubit for qubit in block.qubits if last[qubit] == k]))
        alive = [qubit for qubit in alive if last[qubit] > k]
    return stages


def _ones(mask: int) -> Iterator[int]:
    while mask:
        yield (position := mask.bit_length() - 1)
        mask ^= 1 << position
