"""The order of the qubits in which a set of pure states has the least entanglement across a cut.

The cost of a cut is its Rényi entropy of order 1/2, 2 log Σ σ over the Schmidt values σ. Unlike
the von Neumann entropy it bounds the error of a truncation, and so the gates that are needed.
"""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.loading.pure_states import MpsState, PureState, pure_states
from pl_qtsne.mps.permutation import CentredMps, Truncation, cut_entropies, renyi_entropy
from pl_qtsne.mps.tensors import Mps
from pl_qtsne.progress import showing, tracked
from pl_qtsne.seriation.matrix import canonical_direction
from pl_qtsne.seriation.order import order_of
from pl_qtsne.seriation.path import strongest_path
from pl_qtsne.states.base import States

# A share of the entropy across the cuts that an order changes. What every cut has, like the one bit
# of a GHZ state, is left out of that.
CLEAR_GAIN = 0.05
_LEAST_GAIN = 2e-3  # nats for each such cut: a Schmidt weight of 1e-6
_MOST_STATES, _WORK = 8, 2e10  # of the sample
_FEW_STATES, _WORK_FOR_ALL = 3, 2e9  # of those in the sample that are put in each order
_SEARCH_BOND, _SEARCH_TOLERANCE = 32, 1e-4
_ONE_BIT = 0.75  # a little over ln 2, the most for a bond of 2
_LEAST_ENTROPY = 0.02
_NOISE = 1e-6  # nats of information
_MOST_SWEEPS = 8
_CHEAP_WORK = 4e8
_EXPLAINED = 3  # a cut's entropy, in units of the information between the sites beside it


class ChainOrder(NamedTuple):
    """An order, the mean pairwise information, and each cut's mean entropy before and after.

    It is `supported` if swapping its neighbours would clearly raise the entropy between them.
    """

    order: np.ndarray
    similarity: np.ndarray
    initial_entropies: np.ndarray
    entropies: np.ndarray
    supported: bool

    @property
    def is_entangled(self) -> bool:
        """Whether the states have enough entanglement for it to tell orders apart."""
        return bool(self.initial_entropies.max(initial=0) > _LEAST_ENTROPY)


_FOUND: WeakKeyDictionary[States, ChainOrder] = WeakKeyDictionary()  # a plan and a fit both ask


class _Candidate(NamedTuple):
    """An order, the sample's states in it, and the (n − 1,) mean entropy of their cuts."""

    order: np.ndarray
    chains: list[CentredMps]
    entropies: np.ndarray


def chain_order(states: States) -> np.ndarray:
    """One (n,) order for a set of vectors or MPS: `order[k]` is the qubit on site k.

    The given order is kept unless another has clearly less entanglement across its cuts.
    """
    return search_chain_order(states).order.copy()


def ordered_mps(
    states: States, order: Sequence[int] | np.ndarray, max_bond: int = 64, tolerance: float = 1e-6
) -> tuple[list[Mps], np.ndarray]:
    """Normalised, right-canonical MPS with qubit `order[k]` on site k, and the (N,) weights lost.

    Schmidt values of a total weight of `tolerance` may be dropped, and more if `max_bond` needs it.
    The weight lost is the infidelity for a vector. For an MPS it is summed over the truncations of
    all swaps, and equals the infidelity to first order.
    """
    items, sites = pure_states(states)
    each = tracked(items, "Reordering the states", len(items))
    with one_blas_thread():
        chains = [item.ordered(sites[np.asarray(order)], max_bond, tolerance) for item in each]
    return [chain.tensors for chain in chains], 1 - np.array([chain.kept for chain in chains])


def search_chain_order(states: States) -> ChainOrder:
    """`chain_order` with its evidence, from a sample of the states."""
    if states not in _FOUND:
        with showing("Ordering the sites"), one_blas_thread():
            _FOUND[states] = _search(*_sample(states))
    return _FOUND[states]


def _search(sample: list[PureState], sites: np.ndarray) -> ChainOrder:
    if len(sites) < 2:
        return ChainOrder(sites, np.zeros((1, 1)), np.zeros(0), np.zeros(0), False)
    similarity = np.mean([state.pair_information() for state in sample], axis=0)
    if len(sample) > _FEW_STATES and sum(state.work for state in sample) > _WORK_FOR_ALL:
        sample = [sample[k] for k in _spread(_FEW_STATES, len(sample))]
    given = _candidate(sample, sites)
    best = _best(sample, similarity, given) if len(sites) > 2 else given
    best = best if _is_clear_gain(given, best) else given
    order = canonical_direction(unturned := np.argsort(sites)[best.order])
    entropies = best.entropies[:: 1 if order[0] == unturned[0] else -1]
    by_qubit = similarity[np.ix_(sites, sites)]
    return ChainOrder(order, by_qubit, given.entropies, entropies, _is_supported(best))


def _sample(states: States) -> tuple[list[PureState], np.ndarray]:
    """States spread evenly over the set, fewer if they are large, and the site of each qubit."""
    sample, sites = pure_states(states[_spread(min(len(states), _MOST_STATES), len(states))])
    affordable = max(int(_WORK / np.mean([state.work for state in sample])), _FEW_STATES)
    return [sample[k] for k in _spread(min(affordable, len(sample)), len(sample))], sites


def _spread(count: int, total: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * total / count).astype(int)


def _best(sample: list[PureState], similarity: np.ndarray, given: _Candidate) -> _Candidate:
    found = {given.order.tobytes(): given}

    def best_with(order: np.ndarray) -> _Candidate:
        if (order := canonical_direction(order)).tobytes() not in found:
            found[order.tobytes()] = _candidate(sample, order)
        return min(found.values(), key=_cost)

    best = best_with(strongest_path(similarity))
    is_cheap = sum(state.work for state in sample) < _CHEAP_WORK
    if is_cheap:
        best = best_with(order_of(similarity**2, "spectral"))
    if is_cheap or not _is_explained(best, similarity):
        best_with(grown := _grown(sample, _seed(sample, similarity)))
        again = _regrown(found[canonical_direction(grown).tobytes()], grown[-1])
        best = min(*found.values(), again, key=_cost)
    return _refined(best, similarity)


def _cost(candidate: _Candidate) -> float:
    return float(candidate.entropies @ _cut_weights(len(candidate.entropies)))


def _cut_weights(n_cuts: int) -> np.ndarray:
    """The cuts near the ends count less, since their bond is at most 2 or 4 in any order."""
    depth = np.minimum(np.arange(n_cuts), np.arange(n_cuts)[::-1]).clip(max=2)
    weights = np.array([0.1, 0.2, 1])[depth]
    return weights / weights.max()


def _regrown(first: _Candidate, end: int) -> _Candidate:
    """Growth that starts inside a chain finishes at one of its ends, so start again from there."""
    order, sample = first.order, list[PureState]()
    for chain in first.chains:
        if end == first.order[0]:
            sample.append(MpsState(chain.tensors))
        else:
            turned = CentredMps(chain.tensors)
            turned.move_centre(len(order) - 1)
            sample.append(MpsState([tensor.T for tensor in reversed(turned.tensors)]))
    order = order if end == order[0] else order[::-1]
    second = _candidate(sample, _grown(sample, [0]))
    lost = np.mean([-np.log(chain.kept) for chain in first.chains])
    return _Candidate(order[second.order], second.chains, second.entropies + lost)


def _candidate(sample: list[PureState], order: np.ndarray) -> _Candidate:
    chains = [state.ordered(order, _SEARCH_BOND, _SEARCH_TOLERANCE) for state in sample]
    # The weight lost counts against every cut, or truncation would pass for a good order.
    entropies = [cut_entropies(chain.tensors) - np.log(chain.kept) for chain in chains]
    return _Candidate(order, chains, np.mean(entropies, axis=0))


def _is_explained(candidate: _Candidate, similarity: np.ndarray) -> bool:
    """Whether the information between neighbours accounts for the entanglement across each cut."""
    links = similarity[candidate.order[:-1], candidate.order[1:]]
    return bool((candidate.entropies <= _EXPLAINED * links + _ONE_BIT).all())


def _seed(sample: list[PureState], similarity: np.ndarray) -> list[int]:
    """Site 0 and a site close to it on the chain, even if no two sites share information."""
    after = np.mean([state.measured().pair_information() for state in sample], axis=0)
    change = np.abs(after - similarity[1:, 1:]).max(axis=1)
    return [0, 1 + int((change + similarity[0, 1:]).round(9).argmax())]


def _grown(sample: list[PureState], seed: list[int]) -> np.ndarray:
    """From `seed` on, always the site that shares the most information with all sites before it."""
    growths = [state.growth() for state in sample]
    shared = sum(next(growth) for growth in growths)
    order, rest = list[int](), list(range(sample[0].n_sites))
    while len(rest) > 1:
        step = len(order)
        place = rest.index(seed[step]) if step < len(seed) else int(np.round(shared, 9).argmax())
        order.append(rest.pop(place))
        shared = sum(growth.send(place) for growth in growths)
    return np.array(order + rest)


def _refined(candidate: _Candidate, similarity: np.ndarray) -> _Candidate:
    """Swap neighbours wherever that clearly lowers the entropy of the cut between them.

    Of the last two sites at an end, the one with more information on the third goes inside.
    """
    order, entropies = candidate.order.copy(), candidate.entropies.copy()
    rule, untried = Truncation(_SEARCH_BOND, 1e-8), set(range(len(entropies)))
    weights = _cut_weights(len(entropies))
    for sweep in range(_MOST_SWEEPS):
        rightwards = sweep % 2 == 0
        for site in range(len(entropies))[:: 1 if rightwards else -1]:
            if site not in untried:
                continue
            untried.remove(site)
            change = _change_by_swap(candidate.chains, site)
            if site in (0, len(entropies) - 1):
                outer, inner, third = order[:3] if site == 0 else order[:-4:-1]
                pays = similarity[outer, third] > similarity[inner, third] + _NOISE
            else:
                pays = -weights[site] * change > _least_gains(entropies)[site]
            if pays:
                for chain in candidate.chains:
                    chain.cut(site, rule, swap=True, rightwards=rightwards)
                order[[site, site + 1]] = order[[site + 1, site]]
                entropies[site] += change
                untried |= {site - 1, site + 1}
    return _Candidate(order, candidate.chains, entropies)


def _change_by_swap(chains: list[CentredMps], site: int) -> float:
    """The mean rise in the entropy of the cut after `site` if the two sites beside it swap."""
    now, swapped = (
        np.mean([renyi_entropy(np.linalg.svdvals(chain.pair(site, swap)) ** 2) for chain in chains])
        for swap in (False, True)
    )
    return float(swapped - now)


def _is_supported(candidate: _Candidate) -> bool:
    n_cuts = len(candidate.entropies)
    changes = np.array([_change_by_swap(candidate.chains, site) for site in range(n_cuts)])
    # A truncated state suits the order that it was truncated in, so its loss is taken off.
    changes += np.mean([np.log(chain.kept) for chain in candidate.chains])
    return bool(changes @ _cut_weights(n_cuts) > _least_gains(candidate.entropies).sum())


def _least_gains(entropies: np.ndarray) -> np.ndarray:
    """For each cut, the least fall in the cost that is a clear gain."""
    return CLEAR_GAIN * (entropies - _cut_weights(len(entropies)) * entropies.min()) + _LEAST_GAIN


def _is_clear_gain(given: _Candidate, found: _Candidate) -> bool:
    """Only the changed cuts count, so that one misplaced site in a long chain is put right."""
    places = np.argsort(given.order)[found.order]
    changed = min(
        (
            np.maximum.accumulate(way)[:-1] > np.arange(len(way) - 1)
            for way in (places, places[::-1])
        ),
        key=np.count_nonzero,
    )
    needed = _least_gains(given.entropies)[changed].sum()
    return bool(changed.any() and _cost(given) - _cost(found) > needed)
