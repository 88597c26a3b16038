"""The search for a layout: layers are added and refined, and then the least useful CZs removed."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pl_qtsne._kernels.threads import run_in_threads
from pl_qtsne.loading import overlap
from pl_qtsne.loading.circuits import (
    Circuits,
    block_starts,
    deepened,
    first_staircase,
    fitted_blocks,
    merged,
    product_states,
)
from pl_qtsne.loading.layout import Layout
from pl_qtsne.loading.overlap import Network, Target
from pl_qtsne.mps.permutation import CentredMps, Truncation
from pl_qtsne.mps.tensors import Mps

MAX_LAYERS = 12
MAX_WORKING_BOND = 32
EXACT = 1e-7  # a loss that counts as 0
_MAX_WORK = 4e6  # multiplications for one overlap, beyond what the chain's length asks
_CUTOFF = 1e-7
_STEPS, _TOLERANCE = 300, 0.01
_SPREADS = (0.1, 0.3)
_LEAST_GAIN = 0.02  # of the loss, for more gates to be worth it


class Fit(NamedTuple):
    """Circuits and the (states,) losses −log F of their fidelities F."""

    circuits: Circuits
    losses: np.ndarray

    @property
    def n_gates(self) -> int:
        return self.circuits.layout.n_two_qubit_gates


class Search:
    """Fits circuits to right-canonical states, which have lost the (N,) weights `lost` so far.

    Gates are fitted to truncated copies, and losses are those of the states as they are given.
    `report` is called with each fit that is found.
    """

    def __init__(
        self, chains: Sequence[Mps], lost: np.ndarray, report: Callable[[Fit], None] | None = None
    ) -> None:
        self._dtype = np.result_type(*{tensor.dtype for chain in chains for tensor in chain})
        self._whole = [Target.of(chain, self._dtype) for chain in chains]
        self._chains = [_truncated(chain) for chain in chains]
        self._targets = [Target.of(chain, self._dtype) for chain in self._chains]
        self._offsets, self._report = -np.log1p(-lost.clip(0, 1 - 1e-16)), report
        self._n_sites = len(chains[0])
        self._bonds = np.max([target.bonds for target in self._targets], axis=0)

    def by_layers(self) -> Iterator[Fit]:
        """The product states, and then a fit for each further layer, as far as the limits allow."""
        yield (fit := self._refined(product_states(self._chains, self._dtype)))
        for n_layers in range(MAX_LAYERS):
            if fit.losses.max() < EXACT:
                return
            if n_layers == 0:
                fit = self._refined(first_staircase(self._chains, self._dtype))
            else:
                starts = [deepened(fit.circuits, spread) for spread in _SPREADS]
                if self._work(starts[0].layout) > _MAX_WORK * max(1, self._n_sites / 50):
                    return
                fit = _best_of([self._refined(start) for start in starts])
            yield fit

    def rising(self) -> Iterator[Fit]:
        """Fits of more and more gates, up to four for each layer, each better than the last."""
        layers, step = self.by_layers(), max(self._n_sites // 2, 1)
        yield (last := next(layers))
        for fit in layers:
            fits = [self.fewest(fit, fit.losses * (1 + _LEAST_GAIN / 4) + EXACT, last.n_gates, 1)]
            while fits[-1].n_gates - step > last.n_gates + step // 2:
                fits.append(self.pruned(fits[-1], step))
            for found in reversed(fits):
                if found.n_gates > last.n_gates and _gains(found, last):
                    yield (last := found)

    def best(self, goal: float, max_gates: int | None) -> Fit:
        """The fewest gates found for losses within `goal`, or the lowest within `max_gates`."""
        limit, goals = np.inf if max_gates is None else max_gates, np.full(len(self._chains), goal)
        allowed: list[Fit] = []
        n_beyond = 0
        for fit in self.by_layers():
            if reached := fit.losses.max() <= goal:
                fit = self.fewest(fit, goals)
            n_beyond += fit.n_gates > limit
            while fit.n_gates > limit:
                fit = self.pruned(fit, min(int(fit.n_gates - limit), max(self._n_sites // 2, 1)))
            if fit.losses.max() <= goal:
                return fit if reached else self.fewest(fit, goals)
            if not allowed or _gains(fit, allowed[-1]):
                allowed.append(fit)
            if reached or n_beyond == 2 or limit == 0:
                break
        return allowed[-1]

    def fewest(self, fit: Fit, goals: np.ndarray, floor: int = 0, patience: int = 3) -> Fit:
        """The fit with as many CZs removed as leaves each state's loss within its goal."""
        most, n_failures = fit.n_gates, 0
        while fit.n_gates > floor and n_failures < patience:
            rises, slack = self._rises(fit), np.maximum(goals - fit.losses, 1e-12)
            blocks, sizes = _cheapest_first(fit, (rises / slack[:, None, None]).max(axis=0))
            # Refining wins back much of the rise.
            total = np.cumsum(rises[:, blocks, sizes], axis=1) / slack[:, None]
            count = max(min(int((total.max(axis=0) <= patience).sum()), most), patience > 1)
            if not count:
                break
            trial = self._shrunk(fit, blocks[:count], sizes[:count])
            if (trial.losses <= goals).all():
                fit = trial
            elif count == 1:
                break
            else:
                most, n_failures = count // 2, n_failures + 1
        return fit

    def pruned(self, fit: Fit, n_gates: int) -> Fit:
        """The fit without the `n_gates` CZs that add the least to the mean loss."""
        rises, old = self._rises(fit).mean(axis=0), fit.circuits.layout.sizes
        blocks, sizes = _cheapest_first(fit, rises)
        count = int(np.searchsorted(np.cumsum(old[blocks] - sizes), n_gates)) + 1
        return self._shrunk(fit, blocks[:count], sizes[:count])

    def _rises(self, fit: Fit) -> np.ndarray:
        """The (states, blocks, 2) rise in loss if one block alone is refitted with 0 or 1 CZ."""
        layout, gates = fit.circuits
        rises = np.empty((len(gates), len(layout.sizes), 2))

        def measure(state: int, net: Network) -> None:
            overlap.loss_of(net, gates[state])
            overlap.find_environments(net)
            for size in range(2):
                _, kept = fitted_blocks(net.environments[None, self._n_sites :], size)
                rises[state, :, size] = -2 * np.log(kept[0].clip(1e-9, 1))

        self._for_each(layout, measure)
        return rises

    def _shrunk(self, fit: Fit, blocks: np.ndarray, sizes: np.ndarray) -> Fit:
        (layout, gates), table = fit.circuits, fit.circuits.by_node()
        by_node = np.append(np.zeros(self._n_sites, dtype=int), layout.sizes)
        by_node[self._n_sites + blocks] = sizes

        def refit(state: int, net: Network) -> None:
            overlap.loss_of(net, gates[state])
            overlap.find_environments(net)
            overlap.refit(net, by_node, block_starts(self._dtype), table[state])

        self._for_each(layout, refit)
        return self._refined(merged(layout, by_node[self._n_sites :], table))

    def _refined(self, circuits: Circuits) -> Fit:
        (layout, gates), losses = circuits, self._offsets.copy()

        def refine(state: int, net: Network) -> None:
            overlap.refine(net, gates[state], _STEPS, _TOLERANCE)
            whole = self._whole[state].network(layout.contraction)
            losses[state] += max(overlap.loss_of(whole, gates[state]), 0)

        self._for_each(layout, refine)
        if self._report:
            self._report(Fit(circuits, losses))
        return Fit(circuits, losses)

    def _for_each(self, layout: Layout, task: Callable[[int, Network], None]) -> None:
        def run(start: int, stop: int) -> None:
            for state in range(start, stop):
                task(state, self._targets[state].network(contraction))

        contraction = layout.contraction
        run_in_threads(run, len(self._targets), 100 * self._work(layout))

    def _work(self, layout: Layout) -> int:
        """About the multiplications of one overlap."""
        nodes, first, last, _ = layout.contraction.steps.T
        bonds = self._bonds[np.cumsum(nodes < 0)]
        return int((last - first) @ ((bonds + 8) * np.where(nodes < 0, bonds, 1)))


def _truncated(chain: Mps) -> Mps:
    copy = CentredMps(chain)
    copy.compress(Truncation(MAX_WORKING_BOND, _CUTOFF))
    return copy.tensors


def _cheapest_first(fit: Fit, rises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blocks by their (blocks, 2) rise for each CZ saved, and each one's best lower count."""
    saved = fit.circuits.layout.sizes[:, None] - np.arange(2)
    prices = np.where(saved > 0, (rises + 1e-9) / saved.clip(1), np.inf)
    blocks = np.argsort(prices.min(axis=1), kind="stable")
    return blocks, prices.argmin(axis=1)[blocks]


def _best_of(fits: list[Fit]) -> Fit:
    """Each state's best circuit among fits of one layout."""
    losses = np.array([fit.losses for fit in fits])
    chosen = losses.argmin(axis=0), np.arange(losses.shape[1])
    gates = np.array([fit.circuits.gates for fit in fits])[chosen]
    return Fit(fits[0].circuits._replace(gates=gates), losses[chosen])


def _gains(fit: Fit, other: Fit) -> bool:
    return bool(fit.losses.mean() < (1 - _LEAST_GAIN) * other.losses.mean())
