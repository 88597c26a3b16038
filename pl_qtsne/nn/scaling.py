"""Scaling a table's columns: for the distances, and into [-1, 1] for the circuit."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from pl_qtsne.nn.rebuilding import rebuilt
from pl_qtsne.seeds import even_sample, random_sample
from pl_qtsne.tsne.neighbours import nearest_anchors

_ROUNDING = 8 * np.finfo(float).eps
# The fewest rows, the share of them at each end of a column, and the gap in ranges of the others.
# The wider gap is for codes of missing values, such as −9999.
_OUTLIER_RULES = ((20, 0.02, 1.5), (10, 0.1, 20.0))
_MARGIN, _GRID = 0.05, 8  # a range is widened by this share, and rounded to about 1 / _GRID of it
_MOST_KNOTS, _ROWS_PER_KNOT, _SAMPLED_CELLS = 16, 10, 2**22
_LEAST_ROOM = 0.4  # the share of the range that rows get at least, for their share of all rows
_MAX_ANCHORS = 1000
_MAX_REBUILT_FROM = (5000, 2**24)  # rows, and cells; more rows train a map that needs no such help
_FAR = 0.5  # beyond the range, in scaled units: a quarter of a column's width
_LONGEST_OVERSHOOT = 2.0  # so that one wild cell does not outvote all the others


def find_outliers(rows: np.ndarray) -> np.ndarray:
    """The positions of the few rows that a wide gap parts from all others in some column."""
    n_rows, found = len(rows), np.zeros(len(rows), dtype=bool)
    rules = [(max(1, int(share * n_rows)), gap) for n, share, gap in _OUTLIER_RULES if n_rows >= n]
    for column in rows.T if rules else ():
        values = np.sort(column) / 2  # so that no difference overflows
        if values[n_rows // 4] == values[-1 - n_rows // 4]:
            continue  # a rare value of a column that is mostly constant is no fault
        for (most, gap), (sign, rising) in product(rules, ((1, values), (-1, -values[::-1]))):
            ends = rising[-most - 1 :]
            is_gap = np.diff(ends) / gap > ends[:-1] - rising[most]
            if is_gap.any():
                found |= sign * column / 2 > ends[is_gap.argmax()]
    return np.flatnonzero(found)


@dataclass(frozen=True, eq=False)
class ColumnScaler:
    """x ↦ (x − centre) / unit within each column's range [lowest, highest], and then a warp.

    Angles wrap round, so a row outside the range is moved to its edge, and from there towards the
    nearest of any `anchors`.

    Attributes:
        unit: Infinite for a constant column, which then always gives 0.
        knots, levels: The (k, columns) corners of a piecewise linear warp, before and after it.
        anchors: Means of disjoint groups of ten or more training rows, or after `keeping` the
            rows themselves.
        rebuilds: Whether each new row becomes a blend of near anchors.
        holds_rows: Whether the anchors are training rows.
    """

    lowest: np.ndarray
    highest: np.ndarray
    unit: np.ndarray
    knots: np.ndarray | None = None
    levels: np.ndarray | None = None
    anchors: np.ndarray | None = None
    rebuilds: bool = False
    holds_rows: bool = False

    @classmethod
    def min_max(cls, rows: np.ndarray, each_column: bool) -> "ColumnScaler":
        """Scale each column by its own range, or all by the widest, which keeps their ratios."""
        lowest, highest = rows.min(axis=0), rows.max(axis=0)
        half = highest / 2 - lowest / 2
        varies = half > _ROUNDING * np.abs(highest)
        unit = half if each_column else half.max(where=varies, initial=0)
        return cls(lowest, highest, np.where(varies, unit, np.inf))

    @classmethod
    def robust(cls, rows: np.ndarray, each_column: bool) -> "ColumnScaler":
        """A scaler that widens the parts of a column in which rows crowd. It holds no cell.

        Its range is rounded outwards, and its knots are means of ten or more rows.
        """
        exact = cls.min_max(rows, True)
        half = np.where(np.isfinite(exact.unit), exact.unit, np.abs(exact.highest) / 4)
        grid = 2 ** np.ceil(np.log2(np.maximum(half, 1e-300) / (_GRID / 2)))
        ends = (
            np.floor((exact.lowest - _MARGIN * half) / grid),
            np.ceil((exact.highest + _MARGIN * half) / grid),
        )
        limits = np.nan_to_num(np.array(ends) * grid)
        unit = cls.min_max(limits * np.isfinite(exact.unit), each_column).unit
        linear = cls(limits[0], limits[1], unit)
        sample = rows[random_sample(len(rows), max(_SAMPLED_CELLS // rows.shape[1], 1000))]
        if (n_knots := min(_MOST_KNOTS, len(sample) // _ROWS_PER_KNOT)) < 2:
            return linear
        groups = np.array_split(np.sort(linear._scale(sample), axis=0), n_knots)
        low, high = linear._scale(limits)
        knots = np.array([low, *(group.mean(axis=0) for group in groups), high])
        widths = lengths = np.diff(knots, axis=0).clip(0)
        shares = np.r_[0.5, np.ones(n_knots - 1), 0.5][:, None] / n_knots * (widths > _ROUNDING)
        for _ in range(8):
            lengths = np.maximum(widths, _LEAST_ROOM * shares * lengths.sum(axis=0))
        rises = np.cumsum(lengths, axis=0) / np.maximum(lengths.sum(axis=0), 1e-300)
        return replace(linear, knots=knots, levels=np.vstack([low, low + (high - low) * rises]))

    def with_group_means(self, rows: np.ndarray) -> "ColumnScaler":
        """This scaler with anchors from halving the rows, each time along the widest column."""
        groups = [rows[random_sample(len(rows), _MAX_ANCHORS * _ROWS_PER_KNOT // 4)]]
        if len(rows) < _ROWS_PER_KNOT:
            return self
        while len(groups[-1]) >= 2 * _ROWS_PER_KNOT:
            ordered = (g[np.argsort(g[:, self._scale(g).var(axis=0).argmax()])] for g in groups)
            groups = [half for group in ordered for half in np.array_split(group, 2)]
        return replace(self, anchors=np.array([(g / len(g)).sum(axis=0) for g in groups]))

    def keeping(self, rows: np.ndarray, rebuilds: bool) -> "ColumnScaler":
        """This scaler with training rows as anchors: all if it rebuilds, and else a sample."""
        most_rows, most_cells = _MAX_REBUILT_FROM
        if rebuilds and len(rows) <= most_rows and rows.size <= most_cells:
            return replace(self, anchors=rows.copy(), rebuilds=True, holds_rows=True)
        extremes = np.unique([rows.argmin(axis=0), rows.argmax(axis=0)])
        extremes = extremes[:: -(-len(extremes) // _MAX_ANCHORS)]
        kept = np.union1d(even_sample(len(rows), _MAX_ANCHORS), extremes)
        return replace(self, anchors=rows[kept], holds_rows=True)

    def without_rows(self) -> "ColumnScaler":
        """This scaler with group means in place of any training rows."""
        if not self.holds_rows or self.anchors is None:
            return self
        bare = replace(self, anchors=None, rebuilds=False, holds_rows=False)
        return bare.with_group_means(self.anchors)

    @property
    def centre(self) -> np.ndarray:
        return self.lowest / 2 + self.highest / 2

    def linear(self, rows: np.ndarray) -> np.ndarray:
        """(x − centre) / unit, also far beyond the range."""
        with np.errstate(over="ignore"):
            return ((rows / 2 - self.centre / 2) / self.unit * 2).clip(-1e6, 1e6)

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """The circuit's inputs in [-1, 1] for training rows."""
        scaled = self._scale(np.clip(rows, self.lowest, self.highest))
        if self.knots is not None and self.levels is not None:
            for k in np.flatnonzero(np.abs(self.knots - self.levels).max(axis=0) > 1e-9):
                scaled[:, k] = np.interp(scaled[:, k], self.knots[:, k], self.levels[:, k])
        return scaled

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The circuit's inputs for new rows."""
        scaled, inside = self.inputs(rows), np.clip(rows, self.lowest, self.highest)
        if len(outside := np.flatnonzero((rows != inside).any(axis=1))):
            overshoot = self.linear(rows[outside]) - self.linear(inside[outside])
            pull = np.minimum(1, np.abs(overshoot).max(axis=1, keepdims=True) / _FAR)
            if self.anchors is not None:
                length = np.linalg.norm(overshoot, axis=1, keepdims=True)
                targets = scaled[outside] + overshoot / np.maximum(1, length / _LONGEST_OVERSHOOT)
                nearest = self._anchors[nearest_anchors(targets, self._anchors, 1)[:, 0]]
                scaled[outside] = (1 - pull) * scaled[outside] + pull * nearest
        return rebuilt(scaled, self._anchors) if self.rebuilds else scaled

    def far_outside(self, rows: np.ndarray) -> np.ndarray:
        """The positions of the rows that are out of range by a quarter of some column's width."""
        overshoot = self.linear(rows) - self.linear(np.clip(rows, self.lowest, self.highest))
        return np.flatnonzero(np.abs(overshoot).max(axis=1) >= _FAR)

    @cached_property
    def _anchors(self) -> np.ndarray:
        assert self.anchors is not None
        return self.inputs(self.anchors)

    def _scale(self, inside: np.ndarray) -> np.ndarray:
        return np.clip((inside - self.centre) / self.unit, -1, 1)
