"""Fits of circuits to a set of states, and the moves that lead from one fit to another."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pl_qtsne._kernels.threads import run_in_threads
from pl_qtsne.loading import overlap
from pl_qtsne.loading.circuits import (
    Circuits,
    block_starts,
    first_staircase,
    fitted_blocks,
    idle_layer,
    merged,
    product_states,
    random_gates,
)
from pl_qtsne.loading.disentangling import disentangled
from pl_qtsne.loading.layout import Layout
from pl_qtsne.loading.overlap import Network, Target
from pl_qtsne.mps.permutation import CentredMps, Truncation
from pl_qtsne.mps.tensors import Mps

_WORKING = Truncation(max_bond=32, cutoff=1e-7)
# The most steps of L-BFGS, and its tolerance.
_HASTY, _QUICK, _PATIENT = (60, 6e-3), (400, 3e-3), (2500, 2e-4)
_DROPPED = 0.04  # the share of a loss that coarse copies of the states may lose
_WORK_FOR_STARTS, _MOST_STARTS = 2e6, 5
_SPREAD, _KICK = 0.2, 0.25


class Fit(NamedTuple):
    """Circuits and the (states,) losses −log F of their fidelities F."""

    circuits: Circuits
    losses: np.ndarray

    @property
    def n_gates(self) -> int:
        return self.circuits.layout.n_two_qubit_gates


class Fitter:
    """Fits circuits to right-canonical states, which have lost the (N,) weights `lost` so far.

    Gates are fitted to truncated copies, and losses are those of the states as they are given.

    Args:
        goal: A loss that is low enough. Gains far below it are not waited for.
        report: Called with each fit.
    """

    def __init__(
        self,
        chains: Sequence[Mps],
        lost: np.ndarray,
        goal: float,
        report: Callable[[Fit], object] = lambda _: None,
    ) -> None:
        self.n_states, self.n_sites, self.goal = len(chains), len(chains[0]), goal
        self._dtype = np.result_type(*{tensor.dtype for chain in chains for tensor in chain})
        self._whole = [Target.of(chain, self._dtype) for chain in chains]
        self._offsets, self._report = -np.log1p(-lost.clip(0, 1 - 1e-16)), report
        self._effort = _QUICK
        self._truncate(chains, _WORKING)

    def coarse(self, loss: float) -> "Fitter":
        """The fitter whose copies of the states are only as accurate as this loss needs."""
        twin = copy.copy(self)
        twin._truncate(self._chains, _WORKING._replace(cutoff=_DROPPED * loss / self.n_sites))
        return twin

    def hasty(self) -> "Fitter":
        """A fitter for estimates, which is coarse and refines only briefly."""
        return self.coarse(self.goal)._with_effort(_HASTY)

    def subset(self, rows: np.ndarray) -> "Fitter":
        """The fitter of the states at these positions."""
        part = copy.copy(self)
        part.n_states, part._offsets = len(rows), self._offsets[rows]
        part._whole, part._targets = (
            [own[k] for k in rows] for own in (self._whole, self._targets)
        )
        part._chains = [self._chains[k] for k in rows]
        return part

    def like(self, others: Circuits) -> Fit:
        """The fit on the layout of other states' circuits. Each state starts from the nearest."""
        nearest = np.empty(self.n_states, dtype=int)

        def choose(state: int, net: Network) -> None:
            nearest[state] = np.argmin([overlap.loss_of(net, own) for own in others.gates])

        self._for_each(others.layout, choose, range(self.n_states))
        return self._refined(Circuits(others.layout, others.gates[nearest]))

    def without_gates(self) -> Fit:
        """The nearest product states."""
        return self._refined(product_states(self._chains, self._dtype))

    def first_layer(self, centre: int | None = None) -> Fit:
        """One layer with two CZs in each block, and this `Layout.centre`."""
        return self._refined(first_staircase(self._chains, self._dtype, centre))

    def deepened(self, fit: Fit, size: int) -> Fit:
        """A fit of full layers, with one more that has `size` CZs in each block.

        The new layer comes first, and prepares what the others leave entangled. One of two CZs,
        which can start near the identity, is also tried as the last.
        """
        layout, gates = fit.circuits
        rests = [disentangled(c, layout, own) for c, own in zip(self._chains, gates, strict=True)]
        start = first_staircase(rests, self._dtype, layout.centre).then(fit.circuits)
        if size == 1:
            return self.shrunk(start, np.where(start.layout.layers, start.layout.sizes, 1))
        deeper = self._refined(start)
        last = idle_layer(self.n_states, self.n_sites, self._dtype, _SPREAD, len(layout.counts))
        return self._improved(deeper, fit.circuits.then(last), deeper.losses > self.goal / 4)

    def deepened_patiently(self, fit: Fit) -> Fit:
        """`deepened` by two CZs a block, and refined for long enough to cross plateaus.

        A poor local minimum stays poor in later layers, so cheap layers get several starts.
        """
        patient, best = self._with_effort(_PATIENT), self.polished(self.deepened(fit, 2))
        n_starts = min(int(_WORK_FOR_STARTS / self.work(best.circuits.layout)), _MOST_STARTS)
        for seed in range(n_starts):
            idle = idle_layer(self.n_states, self.n_sites, self._dtype, _SPREAD, 100 + seed)
            best = patient._improved(best, fit.circuits.then(idle), best.losses > self.goal)
        return best

    def polished(self, fit: Fit) -> Fit:
        """The fit after a long refinement of the states that are not well within the goal."""
        return self._with_effort(_PATIENT)._improved(fit, fit.circuits, fit.losses > self.goal / 2)

    def kicked(self, fit: Fit, chosen: np.ndarray, seed: int) -> Fit:
        """The fit after the states in the mask `chosen` have tried to leave their local minimum."""
        layout, gates = fit.circuits
        kicks = random_gates(gates.shape[1], self._dtype, _KICK, seed)
        return self._improved(fit, Circuits(layout, gates @ kicks), chosen)

    def rises(self, fit: Fit) -> np.ndarray:
        """The (states, blocks, 2) rise in loss if one block alone is refitted with 0 or 1 CZ."""
        layout, gates = fit.circuits
        rises = np.empty((len(gates), len(layout.sizes), 2))

        def measure(state: int, net: Network) -> None:
            overlap.loss_of(net, gates[state])
            overlap.find_environments(net)
            for size in range(2):
                _, kept = fitted_blocks(net.environments[None, self.n_sites :], size)
                rises[state, :, size] = -2 * np.log(kept[0].clip(1e-9, 1))

        self._for_each(layout, measure, range(self.n_states))
        return rises

    def shrunk(self, circuits: Circuits, sizes: np.ndarray) -> Fit:
        """The fit whose blocks have these lower CZ counts."""
        (layout, gates), table = circuits, circuits.by_node()
        by_node = np.append(np.zeros(self.n_sites, dtype=int), sizes)

        def refit(state: int, net: Network) -> None:
            overlap.loss_of(net, gates[state])
            overlap.find_environments(net)
            overlap.refit(net, by_node, block_starts(self._dtype), table[state])

        self._for_each(layout, refit, range(self.n_states))
        return self._refined(merged(layout, sizes, table))

    def work(self, layout: Layout) -> int:
        """About the real multiplications of one overlap, with 8 more for each loop."""
        nodes, first, last, _ = layout.contraction.steps.T
        bonds = self._bonds[np.cumsum(nodes < 0)]
        lengths = bonds * (4 if self._dtype.kind == "c" else 1) + 8
        return int((last - first) @ (lengths * np.where(nodes < 0, bonds, 1)))

    def _with_effort(self, effort: tuple[int, float]) -> "Fitter":
        twin = copy.copy(self)
        twin._effort = effort
        return twin

    def _truncate(self, chains: Sequence[Mps], rule: Truncation) -> None:
        self._chains = [_truncated(chain, rule) for chain in chains]
        self._targets = [Target.of(chain, self._dtype) for chain in self._chains]
        self._bonds = np.max([target.bonds for target in self._targets], axis=0)

    def _refined(self, circuits: Circuits) -> Fit:
        start = Fit(circuits, np.full(self.n_states, np.inf))
        return self._improved(start, circuits, np.ones(self.n_states, dtype=bool))

    def _improved(self, fit: Fit, start: Circuits, chosen: np.ndarray) -> Fit:
        """Refine the chosen states from `start`, and keep their circuits where they beat `fit`."""
        layout, gates, losses = start.layout, fit.circuits.gates.copy(), fit.losses.copy()

        def refine(state: int, net: Network) -> None:
            own = start.gates[state].copy()
            overlap.refine(net, own, *self._effort, self.goal / 4)
            whole = self._whole[state].network(layout.contraction)
            if (loss := max(overlap.loss_of(whole, own), 0) + self._offsets[state]) < losses[state]:
                gates[state], losses[state] = own, loss

        self._for_each(layout, refine, np.flatnonzero(chosen))
        self._report(fit := Fit(Circuits(layout, gates), losses))
        return fit

    def _for_each(
        self, layout: Layout, task: Callable[[int, Network], None], states: Iterable[int]
    ) -> None:
        chosen, contraction = list(states), layout.contraction

        def run(start: int, stop: int) -> None:
            for state in chosen[start:stop]:
                task(state, self._targets[state].network(contraction))

        run_in_threads(run, len(chosen), 100 * self.work(layout))


def _truncated(chain: Mps, rule: Truncation) -> Mps:
    centred = CentredMps(chain)
    centred.compress(rule)
    return centred.tensors
