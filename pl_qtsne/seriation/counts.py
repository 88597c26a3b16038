"""The maximum-likelihood mutual information of coded columns, from their joint counts.

With a 0/1 indicator for each value of each column, one matrix product counts the rows in every cell
of every pair's table. Value 0 needs no indicator, since the margins give its cells.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement, compress

import numpy as np

from pl_qtsne.seriation.columns import CELLS_AT_ONCE

KEEP_FROM_ROWS = 512  # in a block; fewer are counted as fast as kept counts are added
_PANEL_WIDTH = 1024  # indicators on one side of a product
_SORT_ABOVE = 48  # values in a column; past this, sorting each pair is cheaper than the product
_CELLS_IN_CACHE = 2**15
_KEPT_BYTES = 2**29
_EXACT_SINGLE = 2**24  # single precision counts exactly up to here
_ROUNDING = 1e-15  # nats


@dataclass(frozen=True)
class _Panel:
    """Columns with about equally many values, which are counted together."""

    sites: np.ndarray
    n_levels: int

    @property
    def width(self) -> int:
        return 1 + (self.n_levels - 1) * len(self.sites)

    def indicators(self, codes: np.ndarray) -> np.ndarray:
        """For each row: a 1, which yields the margins, and the indicators, value by value."""
        chosen = codes if len(self.sites) == codes.shape[1] else codes[:, self.sites]
        result = np.ones((len(codes), self.width), np.float32)
        for level in range(1, self.n_levels):
            start = 1 + (level - 1) * len(self.sites)
            result[:, start : start + len(self.sites)] = chosen == level
        return result


class JointCounts:
    """The columns `codes[:, k]`, with values from 0 to `levels[k] − 1`. Each row is in a block.

    Counts add up. So those of large blocks are kept, and a redraw does not read the rows again.
    """

    def __init__(self, codes: np.ndarray, levels: np.ndarray, block_of: np.ndarray) -> None:
        self._codes, self._levels, self._block_of = codes, levels, block_of
        self._pairs = list(combinations_with_replacement(_panels(levels), 2))
        self._kept: list[list[np.ndarray]] = []
        n_blocks = block_of.max() + 1
        n_bytes = 4 * n_blocks * sum(left.width * right.width for left, right in self._pairs)
        worthwhile = n_blocks > 1 and KEEP_FROM_ROWS <= len(codes) / n_blocks < _EXACT_SINGLE
        if worthwhile and n_bytes <= _KEPT_BYTES:
            for block in range(n_blocks):
                rows = np.flatnonzero(block_of == block)
                self._kept.append([self._count(*p, rows).astype(np.float32) for p in self._pairs])

    def information(self, chosen: np.ndarray) -> np.ndarray:
        """Σ p(a, b) log[p(a, b) / p(a) p(b)], over the blocks that the flags in `chosen` mark."""
        rows = np.flatnonzero(chosen[self._block_of])
        result = np.zeros((len(self._levels),) * 2)
        for k, (left, right) in enumerate(self._pairs):
            if self._kept:
                counts = np.zeros((left.width, right.width))
                for block in compress(self._kept, chosen):
                    counts += block[k]
            else:
                counts = self._count(left, right, rows)
            result[np.ix_(left.sites, right.sites)] = _from_counts(counts, left, right)
        done = self._levels < 2
        for site in np.flatnonzero(self._levels > _SORT_ABOVE):
            done[site] = True
            column = self._codes[rows, site].astype(np.int64)
            for other in np.flatnonzero(~done):
                result[site, other] = _by_sorting(column, self._codes[rows, other])
        result[result < _ROUNDING] = 0
        return result + result.T

    def _count(self, left: _Panel, right: _Panel, rows: np.ndarray) -> np.ndarray:
        step = max(256, CELLS_AT_ONCE // max(self._codes.shape[1], _PANEL_WIDTH))
        total = np.zeros((left.width, right.width))
        for start in range(0, len(rows), step):
            codes = self._codes[rows[start : start + step]]
            indicators = left.indicators(codes)
            total += indicators.T @ (indicators if left is right else right.indicators(codes))
        return total


def _panels(levels: np.ndarray) -> list[_Panel]:
    """Columns are padded to the most values in their panel, which at most doubles them."""
    counted = (levels > 1) & (levels <= _SORT_ABOVE)
    kind = np.ceil(np.log2((levels - 1).clip(1)))
    panels = []
    for each in np.unique(kind[counted]):
        sites = np.flatnonzero(counted & (kind == each))
        n_levels = int(levels[sites].max())
        n_panels = -(-len(sites) * (n_levels - 1) // _PANEL_WIDTH)
        panels += [_Panel(part, n_levels) for part in np.array_split(sites, n_panels)]
    return panels


def _from_counts(counts: np.ndarray, left: _Panel, right: _Panel) -> np.ndarray:
    """The information of each left site with each right one; within a panel, of each pair once."""
    n_rows, n_left, n_right = counts[0, 0], len(left.sites), len(right.sites)
    margins = [counts[1:, 0].reshape(-1, n_left), counts[0, 1:].reshape(-1, n_right)]
    inner = counts[1:, 1:].reshape(*margins[0].shape, *margins[1].shape)
    of_left, of_right = (np.vstack([n_rows - margin.sum(axis=0), margin]) for margin in margins)
    result = np.zeros((n_left, n_right))
    step = max(1, _CELLS_IN_CACHE // (len(of_left) * of_right.size))
    for start in range(0, n_left, step):
        i, j = slice(start, start + step), slice(start if left is right else 0, None)
        result[i, j] = _from_tables(inner[:, i, :, j], of_left[:, i], of_right[:, j]) / n_rows
    return np.triu(result, 1) if left is right else result


def _from_tables(inner: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Σ n_ab log(n n_ab / n_a n_b), from the cells [a, i, b, j] with a, b > 0 and the margins."""
    cells = np.empty((*left.shape, *right.shape))
    cells[1:, :, 1:] = inner
    cells[1:, :, 0] = left[1:, :, None] - inner.sum(axis=2)
    cells[0] = right - cells[1:].sum(axis=0)
    terms = np.maximum(cells, 1) * left[:, 0].sum()
    terms /= np.multiply.outer(np.maximum(left, 1), np.maximum(right, 1))
    return (cells * np.log(terms, out=terms)).sum(axis=0).sum(axis=1)


def _by_sorting(first: np.ndarray, second: np.ndarray) -> float:
    base = int(second.max()) + 1
    cells, joint = np.unique(first * base + second, return_counts=True)
    by_chance = np.bincount(first)[cells // base] * np.bincount(second)[cells % base]
    return float(joint @ np.log(joint * len(first) / by_chance)) / len(first)
