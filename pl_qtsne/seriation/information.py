"""Pairwise mutual information of a table's columns, with its sampling error and bias."""

import math
from typing import Any

import numpy as np
from scipy.special import chdtri, entr, ndtri

from pl_qtsne.seriation.columns import CELLS_AT_ONCE, FULL_CELL, Columns, read_columns
from pl_qtsne.seriation.counts import KEEP_FROM_ROWS, JointCounts

_FEWEST_BINS, _MOST_BINS = 2, 8
_BY_CHANCE = 1e-4  # the share of independent pairs whose binned estimate is left above 0
_N_BLOCKS = 32
_N_SHUFFLES = 4


def mutual_information(samples: Any, discrete: Any = "auto") -> np.ndarray:
    """The (n, n) mutual information I(X_i; X_j) of n columns, in nats, with a zero diagonal.

    Two discrete columns get the maximum-likelihood estimate, as in scikit-learn's
    `mutual_info_score`. Any other pair gets the larger of two lower bounds, each less what chance
    would give it: −½ log(1 − ρ²) of the ranks' normal scores, which is precise for a monotone
    dependence, and the information between quantile bins, which sees any shape.

    Args:
        samples: An array, a DataFrame, or a list of rows or of bitstrings. Each column is a site.
        discrete: True, False, one such flag for each column, or "auto", which takes a column of
            few distinct values as discrete. Text is always discrete.

    Examples:
        >>> from pl_qtsne.seriation import mutual_information
        >>> mutual_information(["000", "010", "101", "111"]).round(3)  # bit 2 copies bit 0
        array([[0.   , 0.   , 0.693],
               [0.   , 0.   , 0.   ],
               [0.693, 0.   , 0.   ]])
    """
    return InformationEstimator(read_columns(samples, discrete)).information()


class InformationEstimator:
    """The mutual information of a table's columns, from all its rows or from a random half.

    Halves are made of blocks of rows, which `rng` deals. Without it there is just one block.
    """

    def __init__(self, columns: Columns, rng: np.random.Generator | None = None) -> None:
        self._columns = columns
        n_rows = len(columns.codes)
        self._n_blocks, self._block_of = 1, np.zeros(n_rows, int)
        if rng is not None:
            self._n_blocks = _N_BLOCKS if n_rows >= _N_BLOCKS * KEEP_FROM_ROWS else n_rows
            self._block_of = rng.permutation(n_rows) % self._n_blocks
        self._codes, self._levels = columns.codes, columns.levels
        if not columns.discrete.all():
            self._read_ranks()
        self._counts = JointCounts(self._codes, self._levels, self._block_of)

    def information(self) -> np.ndarray:
        """`mutual_information` of all rows."""
        return self._of_blocks(np.ones(self._n_blocks, bool))

    def redraw(self, rng: np.random.Generator) -> np.ndarray:
        """The estimate from half the rows.

        It scatters about the full estimate as that does about the truth, like a bootstrap sample
        but without repeated rows.
        """
        return self._of_blocks(rng.permutation(self._n_blocks) < -(-self._n_blocks // 2))

    def by_chance(self, rng: np.random.Generator) -> np.ndarray:
        """The (n, n) bias: the mean estimate for independent columns with the same marginals."""
        n_rows, discrete = len(self._codes), self._columns.discrete
        floor = np.zeros((len(discrete),) * 2)
        codes = self._codes if discrete.all() else self._codes[:, discrete]
        levels = self._levels[discrete]
        if levels.max(initial=0) <= 2 or _rarest(codes) ** 2 >= FULL_CELL * n_rows:
            floor[np.ix_(discrete, discrete)] = np.outer(levels - 1, levels - 1) / (2 * n_rows)
            return floor
        for _ in range(_N_SHUFFLES):
            shuffled = JointCounts(rng.permuted(codes, axis=0), levels, np.zeros(n_rows, int))
            floor[np.ix_(discrete, discrete)] += shuffled.information(np.ones(1, bool))
        return floor / _N_SHUFFLES

    def _read_ranks(self) -> None:
        """Bin the continuous columns, and score the quantities. Tied values share a mean rank."""
        columns, n_rows = self._columns, len(self._codes)
        n_bins = int(np.clip(round(n_rows**0.3), _FEWEST_BINS, _MOST_BINS))
        self._codes, self._levels = self._codes.copy(order="K"), self._levels.copy()
        self._scores = np.zeros((len(self._levels), n_rows))
        self._entropy = np.zeros(len(self._levels))
        for k in np.flatnonzero(columns.ordered):
            codes = columns.codes[:, k]
            counts = np.bincount(codes)
            quantile = (counts.cumsum() - counts / 2) / n_rows
            self._scores[k], self._entropy[k] = ndtri(quantile)[codes], entr(counts / n_rows).sum()
            if not columns.discrete[k]:
                used, bins = np.unique((quantile * n_bins).astype(int), return_inverse=True)
                self._codes[:, k], self._levels[k] = bins[codes], len(used)

    def _of_blocks(self, chosen: np.ndarray) -> np.ndarray:
        counted, discrete = self._counts.information(chosen), self._columns.discrete
        if discrete.all():
            return counted
        rows = np.flatnonzero(chosen[self._block_of])
        # For independent columns, 2 n I follows the χ² law. A half is held to the same margin as
        # all the rows, and only its greater bias is taken off as well.
        n_rows = len(self._codes)
        excess = n_rows / len(rows) - 1
        distinct, index = np.unique(self._levels - 1, return_inverse=True)
        freedom = np.outer(distinct, distinct).clip(1)
        chance = (chdtri(freedom, _BY_CHANCE) + excess * freedom)[np.ix_(index, index)]
        binned = counted - chance / (2 * n_rows)
        unexplained = (1 - _correlation(self._scores, rows) ** 2).clip(np.finfo(float).eps)
        ceiling = np.minimum.outer(self._entropy, self._entropy)
        monotone = np.minimum(-np.log(unexplained) / 2, ceiling)
        monotone -= (math.log(n_rows) + excess) / (2 * n_rows)  # one parameter's description length
        result = np.maximum(binned, monotone).clip(0)
        np.fill_diagonal(result, 0)
        return np.where(np.outer(discrete, discrete), counted, (result + result.T) / 2)


def _rarest(codes: np.ndarray) -> int:
    return min(int(np.bincount(column).min()) for column in codes.T)


def _correlation(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of each pair of `scores[site, rows]`, and 0 for a constant."""
    products, sums = np.zeros((len(scores),) * 2), np.zeros(len(scores))
    step = max(256, CELLS_AT_ONCE // len(scores))
    for start in range(0, len(rows), step):
        # Measured from the first row, so that a constant is exactly 0.
        part = scores[:, rows[start : start + step]] - scores[:, rows[:1]]
        products += part @ part.T
        sums += part.sum(axis=1)
    products -= np.outer(sums, sums) / len(rows)
    size = np.sqrt(products.diagonal().clip(np.finfo(float).eps))
    return products / np.outer(size, size)
