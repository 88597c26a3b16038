"""Estimating all overlaps adaptively, with a number of shots that is linear in N.

A first pass gives a few shots to many pairs. Each later pass goes to the pairs that the model of
all shots so far takes for neighbours. The number of pairs and shots in each pass is fixed by N.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.measure.overlap_model import OverlapModel, PairCounts
from pl_qtsne.measure.pair_tests import PairTests
from pl_qtsne.runs.run import Run

# For each state, at a perplexity of 30: the pairs of each pass, and its shots in units of `shots`.
_PASSES = ((100, 1.4), (20, 4.2), (13, 4.3))
_LEAST_PERPLEXITY = 30  # fewer pairs would not fix a state's place
_SELF_SHARE = 1 / 16  # of `shots`, for each test of a state against itself
_LEAST_SELF_SHOTS = 16
_LEAST_SAVING = 2


class Round(NamedTuple):
    n_pairs: int
    shots: int


def frugal_overlaps(tests: PairTests, shots: int, perplexity: float, run: Run) -> np.ndarray:
    """The (N, N) overlaps, about as precise for near pairs as with `shots` for every pair.

    All pairs are tested where little would be saved, and for mixed states. So they are for states
    with unlike gates, as the cost would then depend on which pairs turn out to be near.
    """
    n_states, passes = tests.n_states, passes_for(tests.n_states, shots, perplexity)
    saves = _LEAST_SAVING * sum(n * s for n, s in passes) < shots * n_states * (n_states - 1) / 2
    if tests.are_mixed or len(tests.parts) > 1 or not saves:
        return tests.matrix(shots)

    kept = tests.kept_signal(max(int(_SELF_SHARE * shots), min(shots, _LEAST_SELF_SHOTS)))
    measure = partial(_run_pairs, tests, kept)
    counts = measure(_uniform_pairs(n_states, passes[0].n_pairs), passes[0].shots)
    model = OverlapModel(n_states, counts)
    model.fit(counts)
    for number, (n_pairs, own_shots) in enumerate(passes[1:]):
        # Pinned, since rounding on another machine could choose pairs that were not sent.
        pairs = run.pin(f"pairs {number}", _likely_neighbours(model.overlaps(), n_pairs))
        counts = counts.plus(measure(pairs, own_shots))
        model.fit(counts)
    return model.overlaps()


def passes_for(n_states: int, shots: int, perplexity: float) -> list[Round]:
    """The number of pairs, and the shots for each pair, in every round."""
    scale = n_states * max(perplexity, _LEAST_PERPLEXITY) / _LEAST_PERPLEXITY
    passes = []
    for pairs_per_state, share in _PASSES:
        n_pairs = min(int(scale * pairs_per_state), n_states * (n_states - 1) // 2)
        passes.append(Round(n_pairs, max(int(scale * share * shots / max(n_pairs, 1)), 1)))
    return passes


def _run_pairs(tests: PairTests, kept: np.ndarray, pairs: np.ndarray, shots: int) -> PairCounts:
    """Run the overlap test on `pairs`, which are numbered first · N + second."""
    first, second = np.divmod(pairs, tests.n_states)
    low, floor = tests.observable.low, tests.observable.of_noise
    # Readout mitigation can take a mean out of its range.
    passed = shots * ((tests.listed(first, second, shots) - low) / (1 - low)).clip(0, 1)
    signal = np.sqrt(kept[first] * kept[second]).clip(max=1)
    base, slope = (floor * (1 - signal) - low) / (1 - low), signal / (1 - low)
    return PairCounts(first, second, np.full(len(pairs), shots), passed, base, slope)


def _uniform_pairs(n_states: int, n_pairs: int) -> np.ndarray:
    """A fixed pseudo-random set of pairs, in which every state occurs about equally often."""
    rng = np.random.default_rng(0)
    ring, offsets = rng.permutation(n_states), 1 + rng.permutation((n_states - 1) // 2)
    turns, starts = np.divmod(np.arange(n_pairs), n_states)
    ends = (starts + np.append(offsets, n_states // 2)[turns]) % n_states
    return np.sort(_numbered(ring[starts], ring[ends], n_states))


def _likely_neighbours(overlaps: np.ndarray, n_pairs: int) -> np.ndarray:
    """Each state's nearest pair, then each state's second, and so on until there are enough."""
    n_states = len(overlaps)
    k = min(2 * -(-n_pairs // n_states), n_states - 1)  # a pair can be named from both its ends
    np.fill_diagonal(overlaps, -1)
    chunks = row_chunks(n_states, n_states)
    nearest = np.vstack([np.argsort(-overlaps[rows])[:, :k].copy() for rows in chunks])
    by_rank = _numbered(np.arange(n_states), nearest.T, n_states).ravel()
    first_seen = np.sort(np.unique(by_rank, return_index=True)[1])
    return np.sort(by_rank[first_seen[:n_pairs]])


def _numbered(one: np.ndarray, other: np.ndarray, n_states: int) -> np.ndarray:
    return np.minimum(one, other) * n_states + np.maximum(one, other)
